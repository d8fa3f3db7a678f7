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


def test_only_the_table_changes_and_the_chart_reads_every_table(driver):
    table, with_table = driver["table"], driver["with_table"]
    first = table([("`fast`", 1.104, 1.25), ("free", 3.0, None)])
    page = with_table(PAGE, "a", first)
    assert page == PAGE.replace("stale\n", first)

    page = with_table(page, "b", table([("slow", 40, 30, "note")], ["Remark"]))
    assert "| slow | 40 | 30 | **no** | note |" in page
    assert list(driver["bars"](page)) == [("A", "fast", 1.1, 1.25), ("b", "slow", 40, 30)]
