"""How long the import and the command take to start, in milliseconds."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

TIMED_IMPORT = """
import time, numpy
start = time.perf_counter()
import {}
print(time.perf_counter() - start)
"""


def python(*arguments: str) -> str:
    environment = {key: x for key, x in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


def importing(package: str) -> float:
    return float(python("-c", TIMED_IMPORT.format(package)))


def asking_for_help() -> float:
    start = time.perf_counter()
    assert python("-m", "tensorcompat", "--help").startswith("usage: tensorcompat")
    return time.perf_counter() - start


def rows() -> Iterator[tuple[str, int]]:
    work: dict[str, Callable[[], float]] = {
        "`import tensorcompat` after NumPy, ms": lambda: importing("tensorcompat"),
        "`import autoray` after NumPy, ms": lambda: importing("autoray"),
        "`tensorcompat --help`, ms": asking_for_help,
    }
    # The first round caches the bytecode.
    _, *rounds = ([run() for run in work.values()] for _ in range(12))
    for name, seconds in zip(work, zip(*rounds, strict=True), strict=True):
        yield name, round(1000 * statistics.median(seconds))
