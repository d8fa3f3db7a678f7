"""Calls that move pixels between an image's axes and its channels."""

from __future__ import annotations

import math
from typing import Any

from tensorcompat_conformance.cases.convolution import per_axis
from tensorcompat_conformance.generate.catalog import NUMERIC, Generator, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


@cases("pixel_shuffle pixel_unshuffle")
def shuffle(d: Draw) -> Arguments:
    down = d.choice(2, 1, 2, 3)
    across = d.integer(1, 3) if d.one_in(4) else down
    channels, height, width = (d.size(most=3) for _ in range(3))
    if d.op == "pixel_shuffle":
        image = (channels * down * across, height, width)
    else:
        image = (channels, height * down, width * across)
    batch = [min(size, 2) for size in d.shape(max_rank=3)]
    return call(d.tensor((*batch, *image)), per_axis(d, [down, across]))


def _windows(d: Draw) -> tuple[list[int], int, int, dict[str, Any]]:
    """An image's size, how many elements a window has, how many windows fit, and the options."""
    taps = [d.choice(2, 1, 2, 3, 3, 4) for _ in range(2)]
    gaps = [d.choice(1, 1, 2, 3) for _ in range(2)]
    pads = [d.choice(0, 0, 1, 2, 5) for _ in range(2)]
    steps = [d.choice(1, 2, 1, 3, 8) for _ in range(2)]
    sizes, count = [], 1
    for axis in range(2):
        shortest = gaps[axis] * (taps[axis] - 1) + 1 - 2 * pads[axis]
        sizes.append(max(shortest, 1) + d.or_long(d.integer(0, 4)))
        count *= (sizes[-1] - shortest) // steps[axis] + 1
    named = {"kernel_size": taps, "dilation": gaps, "padding": pads, "stride": steps}
    return sizes, math.prod(taps), count, {key: per_axis(d, pair) for key, pair in named.items()}


def _batch(d: Draw) -> tuple[int, ...]:
    return () if d.one_in(4) else (min(d.size(), 2),)


@cases("im2col")
def im2col(d: Draw) -> Arguments:
    sizes, _, _, options = _windows(d)
    return call(d.tensor((*_batch(d), d.integer(1, 2), *sizes)), **options)


@cases("col2im", NUMERIC)
def col2im(d: Draw) -> Arguments:
    sizes, taps, count, options = _windows(d)
    columns = d.tensor((*_batch(d), d.integer(1, 2) * taps, count))
    return call(columns, per_axis(d, sizes), **options)


def _on(shape: tuple[int, ...], *args: Any, dtype: str | None = None, **options: Any) -> Generator:
    return lambda d: call(d.tensor(shape, dtype, regime="small integers"), *args, **options)


invalid(
    "pixel_shuffle pixel_unshuffle",
    _on((4, 4), 2),
    _on((4, 4, 4), 3),
    *(_on((4, 4, 4), factor) for factor in (0, -2, 2.0, True, (1, 1, 1), (1, 3), 2**31)),
)
_BAD_WINDOWS: tuple[dict[str, Any], ...] = (
    *({"kernel_size": size} for size in (0, 4, 2.0, (2, 2, 2))),
    *({"kernel_size": 2, "dilation": gap} for gap in (0, 3)),
    *({"kernel_size": 2, "padding": pad} for pad in (-1, "same", 2**30)),
    *({"kernel_size": 2, "stride": step} for step in (0, None, 2**31)),
)
invalid(
    "im2col",
    *(_on(shape, 1) for shape in ((3, 3), (1, 1, 1, 3, 3), (1, 0, 3, 3), (1, 1, 0, 3))),
    *(_on((1, 1, 3, 3), **options) for options in _BAD_WINDOWS),
)
invalid(
    "col2im",
    *(_on(shape, 3, 2) for shape in ((4,), (1, 1, 4, 4), (1, 0, 4), (1, 5, 4), (1, 4, 3))),
    *(_on((1, 4, 4), 3, **options) for options in _BAD_WINDOWS),
    _on((1, 4, 1), 0, 2, padding=1),
    _on((1, 1, 1), 2**30, 1, stride=2**30),
    _on((1, 4, 4), 3, 2, dtype="bool"),
)
