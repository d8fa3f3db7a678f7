import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.command_fixtures import GOLDEN, eventually, failures
from tensorcompat_conformance.report import baseline

OLD = json.loads((GOLDEN / "report-1.json").read_text())


def test_only_what_got_worse_fails(command, check, plant):
    check("sin")
    shutil.copy("report.json", "sound.json")
    plant("sin is off by 0.1%")
    worse = command("check sin --backend faulty --baseline sound.json --json faulty.json")
    assert worse.status == 1
    assert "worse   sin on faulty, float32, value: pass -> mismatch" in worse.out
    report = json.loads(Path("faulty.json").read_text())
    assert (report["seed"], report["examples"]) == (1, 12)

    same = command("check sin --backend faulty --baseline faulty.json --junit same.xml")
    assert same.status == 0
    assert "0 cells changed" in same.out
    suites = ElementTree.parse("same.xml").getroot()
    assert (suites.get("failures"), suites[0].get("skipped")) == ("0", str(len(failures(report))))

    plant("")
    better = command("check sin --backend faulty --baseline faulty.json")
    assert better.status == 0
    assert "changed sin on faulty, float32, value: mismatch -> pass" in better.out


def test_a_failure_that_the_baseline_does_not_cover_is_worse(check, plant):
    Path("old.json").write_text('{"format": 1, "seed": 1, "cells": []}')
    plant("sin is off by 0.1%")
    result, _ = check("sin --baseline old.json")
    assert result.status == 1
    assert "not in the baseline -> mismatch" in result.out


def test_a_framework_that_has_gone_since_the_baseline_is_no_pass(command, monkeypatch):
    for name in ("torch", "oneflow", "nnabla"):
        monkeypatch.setitem(sys.modules, name, None)
    Path("old.json").write_text(json.dumps(OLD).replace("faulty", "oneflow"))
    assert command("check sin --baseline old.json").refused("but not installed: oneflow.")
    assert command("check sin --baseline old.json --backend numpy").status == 0


def test_an_interrupted_run_does_not_replace_its_baseline(plant, spawn, monkeypatch):
    plant("it hangs for a matrix")
    monkeypatch.setenv("PLANTED_HANG_MARK", "hanging")
    shutil.copy(GOLDEN / "report-1.json", "old.json")
    line = "check sin --backend faulty --examples 12 --seed 1 --baseline old.json --json old.json"
    process = spawn("tensorcompat", *line.split())
    eventually(Path("hanging").exists)
    process.terminate()
    assert process.wait(60) == 130
    assert json.loads(Path("old.json").read_text()) == OLD


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_report_of_format_1_stays_readable(tmp_path, encoding):
    (tmp_path / "old.json").write_text(json.dumps(OLD), encoding, newline="\r\n")
    assert baseline.load(tmp_path / "old.json").outcomes["sin", "faulty", "float32", "value"] == (
        "mismatch"
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "JSON is damaged"),
        (json.dumps(OLD)[:200], "JSON is damaged"),
        ("[" * 10**5, "JSON is damaged"),
        ([], "no format number"),
        (OLD | {"format": 2}, "newer tensorcompat"),
        (OLD | {"seed": "1"}, "seed"),
        (OLD | {"cells": {}}, "no list of cells"),
        (OLD | {"cells": [7]}, "cell 1 has the op None"),
        (OLD | {"cells": [OLD["cells"][0] | {"outcome": "fine"}]}, "outcome 'fine'"),
        (OLD | {"cells": OLD["cells"][:1] * 2}, "cell 2 repeats"),
    ],
    ids=range(10),
)
def test_a_damaged_baseline_is_refused(command, content, words):
    Path("old.json").write_text(content if isinstance(content, str) else json.dumps(content))
    assert command("check --baseline old.json").refused("old.json", words)
