"""How the time and memory of decompositions grow when the job is ten times as large."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from measuring import in_new_process, peak_growth, print_table

import tensorcompat as tc

COLUMNS = ("Memory grows by",)
SECOND = 16000

# For each job, the shape of its input at a scale, and the work. Scale 10 is ten minutes of audio.
JOBS: dict[str, tuple[Callable[[int], tuple[int, ...]], Callable[[Any], Any]]] = {
    "stft": (lambda n: (1, 60 * SECOND * n), lambda x: tc.stft(x, 512, 256)),
    "istft": (lambda n: (1, 257, 3750 * n, 2), lambda x: tc.istft(x, 512, 256)),
    "unfold": (lambda n: (1, 60 * SECOND * n), lambda x: tc.unfold(x, -1, 512, 256)),
    "pad": (lambda n: (1, 60 * SECOND * n), lambda x: tc.pad(x, (512, 512), "reflect")),
    "interpolate": (lambda n: (1, 8, 20000 * n), lambda x: tc.interpolate(x, None, 1.5, "linear")),
    "adaptive_avg_pool1d": (
        lambda n: (1, 8, 20000 * n),
        lambda x: tc.adaptive_avg_pool1d(x, x.shape[-1] // 7),
    ),
    "max_pool2d": (lambda n: (1, 8, 64, 256 * n), lambda x: tc.max_pool2d(x, 3, 2, 1)),
    "cumsum": (lambda n: (4, 50000 * n), lambda x: tc.cumsum(x, -1)),
    "sort": (lambda n: (4, 20000 * n), lambda x: tc.sort(x)[0]),
    "gru": (
        lambda n: (30 * n, 16, 64),
        lambda x: tc.gru(x, None, [tc.full((192, 64), 0.01, like=x) for _ in range(2)])[0],
    ),
}


def measure(backend: str, job: str) -> None:
    """Prints the seconds and MiB of the value and the gradient together, at each scale."""
    shape_at, work = JOBS[job]
    # Time counts from the second pass, and memory from the first: allocators reuse what they hold.
    for scale in (1, 1, 10):
        x = tc.asarray(
            np.random.default_rng(0).standard_normal(shape_at(scale), "float32"), backend
        )
        start = time.process_time()
        growth = peak_growth(
            lambda x=x: tc.to_numpy(tc.grad(lambda x: tc.sum(tc.square(work(x))))(x))
        )
        print(time.process_time() - start, growth)


def rows(jobs: Sequence[str] = ("stft",)) -> Iterator[tuple[str, float, None, float]]:
    for job in jobs:
        for backend in ("numpy", "oneflow", "nnabla"):
            _, memory, seconds, _, more_seconds, more_memory = in_new_process(
                __file__, job, backend
            )
            yield f"{backend}: `{job}`", more_seconds / seconds, None, more_memory / max(memory, 1)


if __name__ == "__main__":
    if sys.argv[2:] and sys.argv[2] not in JOBS:
        measure(sys.argv[2], sys.argv[1])
    else:
        found = (
            (work, growth, memory) for work, growth, _, memory in rows(sys.argv[1:] or [*JOBS])
        )
        print_table(("Job", "Time grows by", *COLUMNS), found)
