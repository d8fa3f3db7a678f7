import re
import runpy
from pathlib import Path

import pytest

from tensorcompat.cli import main
from tensorcompat.core.dispatch import OPS

CHECKOUT = Path(__file__).parents[2]
DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.glob("*.md"))]
FENCED = re.DOTALL | re.MULTILINE


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), FENCED)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=FENCED)


def anchors(page):
    """The names that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


# test_guides.py follows the guides, whose code needs their commands to have run.
WITH_EXAMPLES = [page for page in PAGES if blocks(page) and not page.name.startswith("leaving-")]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for block in blocks(page):
        exec(compile(block, page.name, "exec"), scope)
    assert len(scope) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose(page))
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]
    assert [path for path, _ in targets if not path.exists()] == []
    assert [(path, name) for path, name in targets if name and name not in anchors(path)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_a_page_names_exist(page):
    folders = "tensorcompat|backends|conformance|benchmarks|examples|scripts|tests"
    paths = re.findall(rf"[` ]((?:{folders})/[\w./*]*[\w/])", page.read_text())
    assert [path for path in paths if not list(CHECKOUT.glob(path.rstrip("/")))] == []


def test_the_readme_shows_what_its_port_prints_and_writes(tmp_path, monkeypatch, capfd):
    readme = PAGES[0].read_text()
    ((line, shown),) = re.findall(r"^```console\n\$ tensorcompat (.*?)\n(.*?)^```", readme, FENCED)
    (excerpt,) = re.findall(r"^```py\n(.*?)^```", readme, FENCED)
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TENSORCOMPAT_HOME", str(tmp_path / "home"))
    assert main(line.split()) == 0

    # The errors are rounding, which differs between machines.
    error = re.compile(r"\d\.\de-\d\d")
    assert error.sub("ERROR", capfd.readouterr().out) == error.sub("ERROR", shown)
    code = (tmp_path / "classifier" / "model.py").read_text()
    assert [part for part in excerpt.split("        ...\n") if part not in code] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_generated_pages_are_current():
    generator = runpy.run_path(str(CHECKOUT / "scripts" / "generate_docs.py"))
    pages = {"op-reference": "op_list", "defects": "defect_list", "torch-ops": "torch_op_list"}
    pages |= {f"{name}-functions": f"{name}_function_list" for name in ("oneflow", "nnabla")}
    for name, function in pages.items():
        assert (DOCS / f"{name}.md").read_text() == generator[function](), "run make docs"
    listed = re.findall(r"^\| `(\w+)` ", (DOCS / "support.md").read_text(), re.MULTILINE)
    assert listed == sorted(OPS), "run make docs REPORT=report.json"
