"""How `make bench` rewrites docs/performance.md. It measures nothing here."""

import runpy
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
PAGE = "## A\n\nProse.\n\n<!-- bench a -->\nstale\n<!-- end -->\n\nMore prose.\n"


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return runpy.run_path(str(BENCHMARKS / "run.py"))


def test_only_the_table_changes(driver):
    page = driver["with_table"](PAGE, "a", driver["table"]([("`fast`", 1.104)]))
    assert page == PAGE.replace("stale", "| Work | Measured |\n| --- | --- |\n| `fast` | 1.10 |")


def test_a_new_benchmark_gets_a_section_with_its_own_columns(driver):
    page = driver["with_table"](PAGE, "b", driver["table"]([("slow", 40, "note")], ["Remark"]))
    assert page.startswith(PAGE + "\n## b\n")
    assert "| Work | Measured | Remark |\n| --- | --- | --- |\n| slow | 40 | note |\n" in page
