"""Calls of transposed convolutions."""

from __future__ import annotations

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases.convolution import (
    MISMATCHED_OPERANDS,
    changed,
    per_axis,
    with_itself,
)
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call
from tensorcompat_conformance.generate.values import finite


@cases("conv_transpose1d conv_transpose2d conv_transpose3d", FLOATS)
def transposed_convolution(d: Draw) -> Arguments:
    if d.one_in(20):
        return with_itself(d)
    axes = range(int(d.op[-2]))
    groups = d.choice(1, 2, 3, 1)
    inputs, outputs = d.or_long(d.integer(1, 3)), d.integer(1, 2)
    taps = [d.choice(1, 2, 3, 2, 3, 4) for _ in axes]
    stride = [d.choice(1, 2, 2, 3) for _ in axes]
    dilation = [d.choice(1, 2, 1, 1, 3) for _ in axes]
    sizes = [d.or_long(d.integer(1, 4 if len(axes) < 3 else 3)) for _ in axes]
    extra = [d.integer(0, max(stride[i], dilation[i]) - 1) for i in axes]
    full = [(sizes[i] - 1) * stride[i] + dilation[i] * (taps[i] - 1) + 1 + extra[i] for i in axes]
    pads = [min(d.choice(0, 1, 2, 5), (length - 1) // 2) for length in full]
    batch = () if d.one_in(4) else (min(d.size(), 3),)
    # Some of PyTorch's kernels multiply each weight by the zeros between and around the inputs.
    return call(
        d.tensor((*batch, groups * inputs, *sizes)),
        d.tensor((groups * inputs, outputs, *taps), transform=finite),
        d.optional((groups * outputs,)),
        stride=per_axis(d, stride),
        padding=per_axis(d, pads),
        output_padding=per_axis(d, extra),
        groups=groups,
        dilation=per_axis(d, dilation),
    )


invalid(
    "conv_transpose1d conv_transpose2d conv_transpose3d",
    changed(x=(1, 3, 4)),
    changed(x=(0, 3, 4)),
    changed(x=(1, 2, 0)),
    changed(x=(4,)),
    changed(weight=(2, 2)),
    changed(weight=(2, 0, 3)),
    changed(weight=(2, 2, 0)),
    changed(groups=3),
    changed(groups=0),
    changed(stride=0),
    changed(stride=(1, 1, 1, 1)),
    changed(dilation=0),
    changed(padding=-1),
    changed(padding=3),
    changed(padding="same"),
    changed(output_padding=-1),
    changed(output_padding=2, stride=2),
    changed(x=(40, 2, 50), stride=2**30),
    *MISMATCHED_OPERANDS,
)
