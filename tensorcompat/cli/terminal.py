"""What the commands show: progress, and the table of results."""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from tensorcompat_conformance.report import Cell, Report, worst_outcome

_STYLES = {"pass": "green", "unsupported": "dim", "deviates": "yellow"}
_SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress(total: int) -> Iterator[Callable[[str, int], None]]:
    """A bar on a terminal, and a line now and then in a log. Call the result as work gets done."""
    console = Console(stderr=True)
    last_line = time.monotonic()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("checking", total=total)

        def advance(name: str, count: int) -> None:
            nonlocal last_line
            bar.update(task, advance=count, description=name)
            if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                print(f"{bar.tasks[0].percentage:3.0f}% {name}", file=sys.stderr, flush=True)

        yield advance


def show_report(report: Report, absent: Sequence[str], *, interrupted: bool) -> None:
    for _, group in itertools.groupby(report.failures, lambda cell: (cell.op, cell.backend)):
        # One fault tends to fail many cells. The JSON report has the script of each.
        failures = sorted(group, key=lambda cell: -len(cell.script))
        for cell in failures:
            print(f"# {cell.op} on {cell.backend}, {cell.dtype}, {cell.check}: {cell.outcome}")
            print("\n".join(f"#   {line}" for line in cell.detail.splitlines()))
        print(failures[-1].script)
    Console().print(_table(report))
    if absent:
        print(f"Not installed, so not checked: {', '.join(absent)}. See `tensorcompat doctor`.")
    cells = report.cells.values()
    failed, run = len(report.failures), sum(cell.cases > 0 for cell in cells)
    print(
        f"{'Interrupted: ' * interrupted}{run - failed:,} cells passed and {failed:,} failed, in "
        f"{sum(cell.cases for cell in cells):,} comparisons. Repeat with --seed {report.seed}."
    )


def _table(report: Report) -> Table:
    headings = [f"{name}\n{about['version']}" for name, about in report.backends.items()]
    table = Table("op", *headings, box=box.SIMPLE_HEAD)
    grouped: dict[str, dict[str, list[Cell]]] = {}
    for cell in report.cells.values():
        grouped.setdefault(cell.op, {}).setdefault(cell.backend, []).append(cell)
    for op, by_backend in grouped.items():
        table.add_row(op, *(_summary(by_backend.get(name, [])) for name in report.backends))
    return table


def _summary(cells: Sequence[Cell]) -> Text:
    if not cells:
        return Text("not run", "dim")
    outcome = worst_outcome(cell.outcome for cell in cells)
    return Text(outcome, _STYLES.get(outcome, "bold red"))
