"""Calls of max unpooling."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat_conformance.cases.convolution import per_axis
from tensorcompat_conformance.generate.catalog import Generator, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call

_OPS = "max_unpool1d max_unpool2d max_unpool3d"


@cases(_OPS)
def max_unpool(d: Draw) -> Arguments:
    axes = range(int(d.op[-2]))
    leading = (d.integer(1, 2),) if d.one_in(4) else (min(d.size(), 2), d.integer(1, 2))
    counts, taps = ([d.integer(1, 3) for _ in axes] for _ in range(2))
    counts = list(map(d.or_long, counts))
    stride = [d.integer(1, 3) for _ in axes] if d.flag() else None
    steps, pads = stride or taps, [d.integer(0, (count - 1) // 2) for count in taps]
    sizes = [(counts[i] - 1) * steps[i] + taps[i] - 2 * pads[i] for i in axes]
    options: dict[str, Any] = {}
    if d.flag():
        sizes = [max(sizes[i] + d.integer(1 - steps[i], steps[i] - 1), 1) for i in axes]
        options["output_size"] = (*leading * (len(leading) == 2 and d.flag()), *sizes)
    if not (options and d.one_in(3)):
        options["kernel_size"], options["padding"] = per_axis(d, taps), per_axis(d, pads)
        options["stride"] = stride and per_axis(d, stride)
    x = d.tensor((*leading, *counts))
    indices = d.indices(x.shape, 0, math.prod(sizes), d.choice("int64", "int64", "int32"))
    return call(x, indices, **options)


def _on(shape: tuple[int, ...], *args: Any, index: Any = 0, **options: Any) -> Generator:
    """A call on a tensor of `shape`. On several axes, each size is repeated for the others."""

    def generator(d: Draw) -> Arguments:
        spatial = int(d.op[-2])
        x = d.tensor(shape + shape[-1:] * (spatial - 1), regime="small integers")
        indices = np.full(x.shape, index) if np.ndim(index) == 0 else np.array(index)
        given = {key: n * spatial if type(n) is tuple else n for key, n in options.items()}
        return call(x, d.given(indices, "float32" if index == 0.5 else "int64"), *args, **given)

    return generator


invalid(
    _OPS,
    *(_on(shape, 2) for shape in ((2,), (1, 1, 1, 2), (1, 0, 2), (1, 1, 0))),
    *(_on((1, 1, 2), 2, index=index) for index in (-1, 64, 0.5, [0, 1])),
    *(_on((1, 1, 2), size) for size in (None, 0, 2.0, (2, 2, 2, 2))),
    *(_on((1, 1, 2), 2, output_size=size) for size in ((2,), (6,), (0,), [4] * 6)),
    _on((1, 1, 2), 2, 0),
    _on((1, 1, 2), 2, padding=2),
    _on((1, 1, 2), 2, torch_gradient=1),
    _on((40, 50, 2), 2**30),
)
