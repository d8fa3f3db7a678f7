"""Calls of deformable convolution."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.backend import Shape
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases.convolution import per_axis
from tensorcompat_conformance.cases.grids import positions
from tensorcompat_conformance.generate.catalog import Generator, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call
from tensorcompat_conformance.generate.values import finite


@cases("deform_conv2d", FLOATS)
def deform_conv2d(d: Draw) -> Arguments:
    batch = min(d.size(), 2)
    if d.one_in(16):
        both = d.given(positions(d, (batch, 2, 2, 3), -2, 2))
        return call(both, both, d.tensor((1, 2, 1, 1), transform=finite))
    groups, parts = d.choice((1, 1), (1, 1), (2, 1), (1, 2), (2, 2), (2, 3))
    channels, outputs = groups * parts, groups * d.integer(1, 2)
    channels *= d.integer(1, 2) if channels < 3 else 1
    kernel, stride, dilation = ([d.integer(1, top) for _ in range(2)] for top in (3, 2, 2))
    padding = [d.integer(0, 2) for _ in range(2)]
    lengths, sizes = [], []
    for taps, step, pad, gap in zip(kernel, stride, padding, dilation, strict=True):
        shortest = gap * (taps - 1) + 1 - 2 * pad
        lengths.append(max(shortest, 1) + d.or_long(d.integer(0, 2)))
        sizes.append((lengths[-1] - shortest) // step + 1)
    # Kernels differ on whether a weight of 0 times a non-finite value makes NaN.
    x = d.tensor((batch, channels, *lengths), transform=finite)
    weight = d.tensor((outputs, channels // groups, *kernel), transform=finite)
    # With a third large factor, the terms of a second derivative would overflow float32.
    regime = "ordinary" if np.abs(weight.array).max() > 1e6 else None
    count, reach = parts * kernel[0] * kernel[1], d.choice(1, 0.4, 3)
    offset = positions(d, (batch, 2 * count, *sizes), -reach, reach)
    if batch and d.one_in(8):
        offset.flat[d.integer(0, 1)] = d.choice(np.nan, np.inf, -np.inf, 2.0**40)
    geometry = [per_axis(d, values) for values in (stride, padding, dilation)]
    mask = d.optional((batch, count, *sizes), regime=regime, transform=finite)
    return call(x, d.given(offset), weight, d.optional((outputs,)), *geometry, mask)


def _deformed(
    shape: Shape = (1, 2, 3, 3),
    offset: Shape = (1, 8, 2, 2),
    weight: Shape = (2, 2, 2, 2),
    **options: Any,
) -> Generator:
    def generator(d: Draw) -> Arguments:
        tensors = {name: d.tensor(options[name]) for name in ("bias", "mask") if name in options}
        return call(d.tensor(shape), d.tensor(offset), d.tensor(weight), **options | tensors)

    return generator


invalid(
    "deform_conv2d",
    _deformed((2, 3, 3)),
    _deformed((1, 3, 3, 3)),
    _deformed((1, 0, 3, 3)),
    _deformed((1, 2, 1, 3)),
    _deformed(offset=(2, 8, 2, 2)),
    _deformed(offset=(1, 8, 3, 3)),
    _deformed(offset=(1, 4, 2, 2)),
    _deformed(offset=(1, 0, 2, 2)),
    _deformed(offset=(1, 24, 2, 2)),
    _deformed(weight=(2, 2, 2)),
    _deformed(weight=(3, 1, 2, 2)),
    _deformed(bias=(3,)),
    _deformed(mask=(1, 8, 2, 2)),
    _deformed(stride=0),
    _deformed(dilation=0),
    _deformed(padding=-1),
    _deformed(padding="same"),
    lambda d: call(d.tensor((1, 1, 1, 1)), None, d.tensor((1, 1, 1, 1))),
)
