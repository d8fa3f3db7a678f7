import html
import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from support.command_fixtures import failures

HOSTILE = "<script>document.title = 'ran'</script>"

# Works the filters as a user does, and leaves what was then visible in the page.
DRIVER = """<script>
const visible = (query) => [...document.querySelectorAll(query)].filter((x) => x.offsetParent);
const seen = STEPS.map((step) => {
  for (const control of document.querySelectorAll("#filters input, #filters select")) {
    control.value = step[control.id] ?? "";
    control.dispatchEvent(new Event("input", { bubbles: true }));
  }
  return {
    rows: visible("#map tbody tr").map((row) =>
      [...row.querySelectorAll("th, b")].filter((x) => x.offsetParent).map((x) => x.textContent)),
    squares: visible("#map .square").length,
    failures: visible("section").length,
    nothing: visible("#nothing").length,
  };
});
const detail = document.querySelector(".detail").textContent;
document.body.textContent = JSON.stringify({ seen, detail, title: document.title });
</script>"""


def in_browser(page, steps):
    browser = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    assert browser, "this test needs Chromium: apt-get install chromium"
    driven = Path("driven.html").absolute()
    driven.write_text(page + DRIVER.replace("STEPS", json.dumps(steps)))
    flags = [
        "--headless",
        "--no-sandbox",  # Its sandbox does not start as root, which CI is.
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={driven.parent / 'profile'}",
        "--dump-dom",
    ]
    done = subprocess.run([browser, *flags, driven.as_uri()], capture_output=True, timeout=300)
    return json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout.decode(), re.S)[1]))


def test_the_page_filters_and_keeps_text_as_text(check, plant):
    plant("it raises for a matrix")
    _, report = check("sin exp --backend numpy --html report.html")
    page = Path("report.html").read_text()
    assert not re.search(r"\bsrc=|<link|@import|url\(|https?:", page)
    assert f"numpy {report['backends']['numpy']['version']}" in page
    assert all(html.escape(cell["script"]) in page for cell in failures(report))

    found = in_browser(
        page,
        [
            {},
            {"op": " EX"},
            {"backend": "numpy"},
            {"outcome": "failed"},
            {"check": "invalid_input"},
            {"dtype": "float32"},
            {"op": "absent"},
        ],
    )
    everything, by_op, by_backend, failed, by_check, by_dtype, nothing = found["seen"]
    assert everything == {
        "rows": [["exp", "pass", "pass"], ["sin", "mismatch", "pass"]],
        "squares": len(report["cells"]),
        "failures": len(failures(report)),
        "nothing": 0,
    }
    assert (by_op["rows"], by_op["failures"]) == ([["exp", "pass", "pass"]], 0)
    assert (by_backend["rows"], by_backend["failures"]) == ([["exp", "pass"], ["sin", "pass"]], 0)
    assert (failed["rows"], failed["squares"]) == (
        [["sin", "mismatch", ""]],
        everything["failures"],
    )
    assert by_check["rows"] == [["exp", "pass", "pass"], ["sin", "pass", "pass"]]
    assert by_dtype["squares"] == sum(cell["dtype"] == "float32" for cell in report["cells"])
    assert nothing == {"rows": [], "squares": 0, "failures": 0, "nothing": 1}
    assert HOSTILE in found["detail"]
    assert found["title"].startswith("tensorcompat")


def test_junit_has_a_test_for_each_cell(check, plant):
    plant("it raises for a matrix")
    result, report = check("sin --backend numpy --junit report.xml")
    assert "\x1b" not in result.out
    suites = ElementTree.parse("report.xml").getroot()
    assert [(suite.get("name"), int(suite.get("failures"))) for suite in suites] == [
        ("faulty", len(failures(report))),
        ("numpy", 0),
    ]
    assert int(suites.get("tests")) == len(suites.findall(".//testcase")) == len(report["cells"])
    assert set(suites.attrib) == {"name", "tests", "failures", "errors"}  # As in junit-10.xsd.
    assert all(suite.get("skipped") == str(len(suite.findall("*/skipped"))) for suite in suites)
    first = suites.find(".//failure")
    assert HOSTILE in first.get("message")
    assert first.text == failures(report)[0]["script"]
