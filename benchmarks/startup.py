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


def rows() -> Iterator[tuple[str, int, int | None]]:
    work: dict[str, tuple[Callable[[], float], int | None]] = {
        "`import tensorcompat` after NumPy, ms": (lambda: importing("tensorcompat"), 30),
        "`import autoray` after NumPy, ms": (lambda: importing("autoray"), None),
        "`tensorcompat --help`, ms": (asking_for_help, 300),
    }
    # The first round caches the bytecode.
    _, *rounds = ([run() for run, _ in work.values()] for _ in range(12))
    for (name, (_, target)), seconds in zip(work.items(), zip(*rounds, strict=True), strict=True):
        yield name, round(1000 * statistics.median(seconds)), target
