"""What the commands show: progress, and the table of results."""

from __future__ import annotations

import itertools
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from tensorcompat.cli.steps import printable
from tensorcompat_conformance.oracle.verdicts import Verdict
from tensorcompat_conformance.report.baseline import Change
from tensorcompat_conformance.report.results import Cell, Report, summary

_STYLES = {
    "pass": "green",
    "missing": "yellow",
    "unsupported": "dim",
    "not run": "dim",
}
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


def show_verdict(place: str, verdict: Verdict) -> None:
    """As a comment, so that it can be pasted along with the script that follows."""
    print(f"# {place}: {verdict.outcome}")
    for line in verdict.detail.splitlines():
        print(f"#   {printable(line)}")


def show_report(
    report: Report, changes: Sequence[Change] | None, absent: Sequence[str], *, saved: bool
) -> None:
    failures = report.failures
    if changes is not None:
        failures = [change.cell for change in changes if change.is_worse and change.cell.failed]
    for _, group in itertools.groupby(failures, lambda cell: (cell.op, cell.backend)):
        _show_failures(list(group), saved=saved)
    # Fitted to a log's 80 columns, the table would have its names and outcomes cut short.
    Console(width=1000).print(_table(report))
    for note in report.notes:
        print(printable(note))
    if absent:
        print(f"Not installed, so not checked: {', '.join(absent)}. See `tensorcompat doctor`.")
    if changes is not None:
        _show_changes(changes)
    print(report.elements_tally())
    print(f"{report.tally()} Repeat with --seed {report.seed}.")


def _show_failures(cells: Sequence[Cell], *, saved: bool) -> None:
    """One fault tends to fail many cells. The reports have the scripts that are left out here."""
    found = [(cell, finding) for cell in cells for finding in cell.findings]
    found.sort(key=lambda pair: (pair[1].shrunk, -len(pair[1].script)))
    for position, (cell, finding) in enumerate(found, 1):
        show_verdict(cell.title, finding.verdict)
        if finding.shrunk or position == len(found):
            if saved:
                case = shlex.quote(str(finding.case.path)) + finding.case.flags
                print(f"# To run it again: tensorcompat replay {case}")
            print(finding.script)


def _show_changes(changes: Sequence[Change]) -> None:
    worse = sum(change.is_worse for change in changes)
    print(f"Since the baseline, {len(changes):,} cells changed and {worse:,} got worse.")
    for change in sorted(changes, key=lambda change: change.is_worse):
        print(f"  {'worse' if change.is_worse else 'changed':8}{change}")


def _table(report: Report) -> Table:
    headings = [Text(f"{name}\n{about['version']}") for name, about in report.backends.items()]
    table = Table("op", box=box.SIMPLE_HEAD)
    for heading in headings:
        table.add_column(heading)
    for op, row in report.grid().items():
        table.add_row(
            op, *(Text(x, _STYLES.get(x, "bold red")) for x in map(summary, row.values()))
        )
    return table
