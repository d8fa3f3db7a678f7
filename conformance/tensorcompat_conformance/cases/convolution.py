"""Calls of convolutions."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.dtypes import FLOATS
from tensorcompat_conformance.catalog import cases, invalid
from tensorcompat_conformance.draw import Call, Draw, call
from tensorcompat_conformance.values import finite


def _per_axis(d: Draw, values: list[int]) -> Any:
    return values[0] if len(set(values)) == 1 and not d.one_in(4) else tuple(values)


@cases("conv1d", FLOATS)
def convolution(d: Draw) -> Call:
    axes = range(int(d.op[-2]))
    groups = d.choice(1, 2, 3, 1)
    inputs, outputs = d.integer(1, 3), d.integer(1, 2)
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
    sizes = [size + d.integer(0, 6) for size in least]
    batch = () if d.one_in(4) else (min(d.size(), 3),)
    # A non-finite weight times padding is undefined: PyTorch's kernels give NaN or 0.
    padded = kind == "same" or any(pads)
    return call(
        d.tensor((*batch, groups * inputs, *sizes)),
        d.tensor((groups * outputs, inputs, *taps), transform=finite if padded else None),
        d.optional((groups * outputs,)),
        stride=_per_axis(d, stride),
        padding=_per_axis(d, pads) if kind == "numbers" else kind,
        dilation=_per_axis(d, dilation),
        groups=groups,
    )


def _changed(
    x: tuple[int, ...] = (1, 2, 4), weight: tuple[int, ...] = (2, 2, 3), **options: Any
) -> Any:
    """A generator of a small valid call, but for what is given here."""

    def generator(d: Draw) -> Call:
        more = (1,) * (int(d.op[-2]) - 1)
        return call(d.tensor(x + more), d.tensor(weight + more), **options)

    return generator


invalid(
    "conv1d",
    _changed(x=(1, 3, 4)),
    _changed(x=(0, 3, 4)),
    _changed(x=(1, 2, 2)),
    _changed(x=(1, 2, 0), padding=2),
    _changed(x=(4,)),
    _changed(weight=(2, 2)),
    _changed(weight=(0, 2, 3)),
    _changed(weight=(2, 2, 0)),
    _changed(weight=(3, 1, 3), groups=2),
    _changed(groups=0),
    _changed(stride=0),
    _changed(stride=(1, 1, 1)),
    _changed(dilation=0),
    _changed(padding=-1),
    _changed(padding="full"),
    _changed(padding=10**13),
)
invalid(
    "conv1d",
    lambda d: call(
        d.tensor((1, 2, 4)), d.tensor((2, 2, 3)), d.tensor(d.choice((3,), (1,), (2, 1)))
    ),
    lambda d: call(d.tensor((1, 2, 4), "float32"), d.tensor((2, 2, 3), "float64")),
    lambda d: call(
        d.tensor((1, 2, 4), "float32"), d.tensor((2, 2, 3), "float32"), d.tensor((2,), "float64")
    ),
    lambda d: call(d.given(np.ones((1, 2, 4)), "int64"), d.given(np.ones((2, 2, 3)), "int64")),
)
