"""How the time and memory of decompositions grow when the job is ten times as large."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from measuring import in_new_process, peak_growth, print_table, time_ratio

import tensorcompat as tc

Row = tuple[str, float, float]

COLUMNS = ("Memory grows by",)
BACKENDS = ("numpy", "oneflow", "nnabla")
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
    "adaptive_max_pool2d": (
        lambda n: (1, 8, 64, 256 * n),
        lambda x: tc.adaptive_max_pool2d(x, (7, x.shape[-1] // 7)),
    ),
    "conv3d": (
        lambda n: (1, 4, 8 * n, 32, 32),
        lambda x: tc.conv3d(x, tc.ones(4, 4, 3, 3, 3, like=x), padding=1),
    ),
    "im2col": (lambda n: (1, 8, 64, 256 * n), lambda x: tc.im2col(x, 3, padding=1)),
    "grid_sample": (
        lambda n: (1, 8, 64, 256 * n),
        lambda x: tc.grid_sample(x, tc.permute(tc.getitem(x, (slice(1), slice(2))), (0, 2, 3, 1))),
    ),
    "deform_conv2d": (
        lambda n: (1, 18, 32, 64 * n),
        lambda x: tc.deform_conv2d(x, x, tc.ones(4, 18, 3, 3, like=x), padding=1),
    ),
    "cumsum": (lambda n: (4, 50000 * n), lambda x: tc.cumsum(x, -1)),
    "sort": (lambda n: (4, 20000 * n), lambda x: tc.sort(x)[0]),
    "gru": (
        lambda n: (30 * n, 16, 64),
        lambda x: tc.gru(x, None, [tc.full((192, 64), 0.01, like=x) for _ in range(2)])[0],
    ),
}


def measure(backend: str, job: str) -> None:
    """Prints how many times the time and the memory of the job's gradient grow."""
    shape_at, work = JOBS[job]
    draw = np.random.default_rng(0).standard_normal
    inputs = [tc.asarray(draw(shape_at(scale), "float32"), backend) for scale in (1, 10)]

    def gradient(x: Any) -> None:
        tc.to_numpy(tc.grad(lambda x: tc.sum(tc.square(work(x))))(x))

    small, large = (partial(gradient, x) for x in inputs)
    # Memory counts from the first passes, since allocators reuse what they hold.
    memory, more_memory = peak_growth(small), peak_growth(large)
    print(time_ratio(large, small, 0), more_memory / max(memory, 1))


def growths(backend: str, jobs: Iterable[str]) -> list[Row]:
    found = ((job, in_new_process(__file__, job, backend)) for job in jobs)
    return [(f"{backend}: `{job}`", time, memory) for job, (time, memory) in found]


def rows() -> Iterator[Row]:
    """For each backend: `stft`, and the jobs whose time and whose memory grow most."""
    for backend in BACKENDS:
        found = growths(backend, JOBS)
        slowest, largest = (max(found, key=itemgetter(column)) for column in (1, 2))
        yield from dict.fromkeys([found[0], slowest, largest])


if __name__ == "__main__":
    if sys.argv[2:] and sys.argv[2] in BACKENDS:
        measure(sys.argv[2], sys.argv[1])
    else:
        every = (row for backend in BACKENDS for row in growths(backend, sys.argv[1:] or JOBS))
        print_table(("Job", "Time grows by", *COLUMNS), every)
