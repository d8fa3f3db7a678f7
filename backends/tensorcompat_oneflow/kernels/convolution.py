"""Convolutions."""

from __future__ import annotations

import oneflow as flow

from tensorcompat.extend import KERNELS as CORE, Shape, Tensor
from tensorcompat_oneflow.kernels.tables import BY_RULES, KERNELS

CONVOLUTIONS = {1: flow._C.conv1d, 2: flow._C.conv2d}
_TRANSPOSED = {1: flow._C.deconv1d, 2: flow._C.deconv2d}
# Quirk: the gradient ends the process if the weight needs none.
BY_RULES.add("transposed_convolution")


@KERNELS.register("convolution")
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Shape,
    pads: tuple[tuple[int, int], ...],
    dilation: Shape,
    groups: int,
) -> Tensor:
    for dim, (before, after) in enumerate(pads, 2):
        if after != before:
            x = CORE["pad_zeros"](x, dim=dim, before=0, after=after - before)
    padding = [before for before, _ in pads]
    return CONVOLUTIONS[len(stride)](
        x, weight, bias, list(stride), padding, list(dilation), groups, "channels_first"
    )


@KERNELS.register("transposed_convolution")
def _transposed_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Shape,
    pads: tuple[tuple[int, int], ...],
    dilation: Shape,
    groups: int,
    output_padding: Shape,
) -> Tensor:
    padding = [before for before, _ in pads]
    out = _TRANSPOSED[len(stride)](
        x, weight, bias, stride, padding, output_padding, groups, dilation, "channels_first"
    )
    for dim, (before, after) in enumerate(pads, 2):
        if after != before:
            out = CORE["narrow"](out, dim=dim, start=0, length=out.shape[dim] - after + before)
    return out
