"""What the benchmarks share: interleaved timing, peak memory, and Markdown tables."""

from __future__ import annotations

import ctypes
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

Work = Callable[[], object]
Clock = Callable[[], float]


def time_ratio(ours: Work, native: Work, seconds: float, clock: Clock = time.perf_counter) -> float:
    return time_ratios([ours], native, seconds, clock=clock)[0]


def time_ratios(
    functions: Sequence[Work],
    native: Work,
    seconds: float,
    wait: Work = lambda: None,
    clock: Clock = time.perf_counter,
) -> list[float]:
    """The median ratios over many short rounds, each forth and back, so that drift cancels.

    `wait` ends each timing, for a framework that queues its work.
    """
    order = [*functions, native]
    for function in order:
        function()
    wait()
    repeats = max(int(0.002 / _seconds(native, 3, wait, clock)), 1)
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < 5 or time.perf_counter() < deadline:
        times = [_seconds(function, repeats, wait, clock) for function in order + order[::-1]]
        *totals, native_total = (times[place] + times[~place] for place in range(len(order)))
        rounds.append([total / native_total for total in totals])
    return [statistics.median(ratios) for ratios in zip(*rounds, strict=True)]


def _seconds(function: Work, repeats: int, wait: Work, clock: Clock) -> float:
    start = clock()
    for _ in range(repeats):
        function()
    wait()
    return (clock() - start) / repeats


def keep_freed_memory() -> None:
    """Otherwise glibc returns some blocks and not others, and page faults decide a ratio."""
    trim_threshold, mmap_threshold = -1, -3
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_threshold, 2**25)


def peak_growth(work: Callable[[], object]) -> float:
    """How far the resident memory rises while `work` runs, in MiB. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    work()
    return (_status("VmHWM") - before) / 1024


def resident() -> float:
    """The memory that this process holds now, in MiB. Linux only."""
    return _status("VmRSS") / 1024


def _status(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field))


def in_new_process(script: str, *arguments: object) -> list[float]:
    """The numbers that a script prints. Allocators keep memory, so each run needs its own."""
    # With a fixed threshold, glibc returns each large block at once, and resident means in use.
    command = ["env", "MALLOC_MMAP_THRESHOLD_=65536", sys.executable, script, *map(str, arguments)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [float(word) for word in printed.split()]


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
    for row in rows:
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
