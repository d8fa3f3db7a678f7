"""Calls of convolutions."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call
from tensorcompat_conformance.generate.values import finite


def per_axis(d: Draw, values: list[int]) -> Any:
    return values[0] if len(set(values)) == 1 and not d.one_in(4) else tuple(values)


def with_itself(d: Draw) -> Arguments:
    """One tensor as both the input and the weight."""
    x = d.tensor((2, 2, *(d.integer(1, 3) for _ in range(int(d.op[-2])))), transform=finite)
    return call(x, x)


@cases("conv1d conv2d conv3d", FLOATS)
def convolution(d: Draw) -> Arguments:
    axes = range(int(d.op[-2]))
    if d.one_in(20):
        return with_itself(d)
    if d.one_in(25):
        channels = min(d.long_size(), 4099)
        return call(*(d.tensor((2, channels, *[1] * len(axes))) for _ in range(2)))
    groups = d.choice(1, 2, 3, 1)
    inputs, outputs = d.or_long(d.integer(1, 3)), d.integer(1, 2)
    taps = [d.choice(1, 2, 3, 2, 3, 4) for _ in axes]
    stride = [d.choice(1, 2, 1, 3) for _ in axes]
    dilation = [d.choice(1, 2, 1, 3) for _ in axes]
    kind = d.choice("numbers", "same", "numbers", "same", "valid")
    pads = [d.choice(0, 1, 2, 5) if kind == "numbers" else 0 for _ in axes]
    spans = [gap * (count - 1) + 1 for gap, count in zip(dilation, taps, strict=True)]
    least = [
        1 if kind == "same" else max(span - 2 * pad, 1)
        for span, pad in zip(spans, pads, strict=True)
    ]
    sizes = [size + d.or_long(d.integer(0, 8 - 2 * len(axes))) for size in least]
    batch = () if d.one_in(4) else (min(d.size(), 3),)
    # A non-finite weight times padding is undefined: PyTorch's kernels give NaN or 0.
    padded = kind == "same" or any(pads)
    return call(
        d.tensor((*batch, groups * inputs, *sizes)),
        d.tensor((groups * outputs, inputs, *taps), transform=finite if padded else None),
        d.optional((groups * outputs,)),
        stride=per_axis(d, stride),
        padding=per_axis(d, pads) if kind == "numbers" else kind,
        dilation=per_axis(d, dilation),
        groups=groups,
    )


def changed(
    x: tuple[int, ...] = (1, 2, 4), weight: tuple[int, ...] = (2, 2, 3), **options: Any
) -> Any:
    """A generator of a small valid call, but for what is given here."""

    def generator(d: Draw) -> Arguments:
        more = (1,) * (int(d.op[-2]) - 1)
        return call(d.tensor(x + more), d.tensor(weight + more), **options)

    return generator


def _operands(*dtypes: str | None, bias: tuple[int, ...] = (2,)) -> Any:
    def generator(d: Draw) -> Arguments:
        more = (1,) * (int(d.op[-2]) - 1)
        shapes = ((1, 2, 4, *more), (2, 2, 3, *more), bias)
        return call(*map(d.given, map(np.ones, shapes), dtypes))

    return generator


MISMATCHED_OPERANDS = (
    *(_operands(None, None, None, bias=shape) for shape in ((3,), (1,), (2, 1), (), (0,))),
    _operands("float32", "float64"),
    _operands("float32", "float32", "float64"),
    _operands("float32", "int64"),
    _operands("int64", "int64"),
)

invalid(
    "conv1d conv2d conv3d",
    changed(x=(1, 3, 4)),
    changed(x=(0, 3, 4)),
    changed(x=(1, 2, 2)),
    changed(x=(1, 2, 0), padding=2),
    changed(x=(4,)),
    changed(weight=(2, 2)),
    changed(weight=(0, 2, 3)),
    changed(weight=(2, 2, 0)),
    changed(weight=(3, 1, 3), groups=2),
    changed(groups=0),
    changed(stride=0),
    changed(stride=(1, 1, 1, 1)),
    changed(dilation=0),
    changed(padding=-1),
    changed(padding="full"),
    changed(padding=10**13),
    changed(x=(40, 2, 4), weight=(50, 2, 3), padding=2**30),
    changed(stride=2**31),
    changed(dilation=(0,)),
    changed(stride=True),
    changed(padding=1.0),
    *MISMATCHED_OPERANDS,
)
