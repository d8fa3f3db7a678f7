"""Convolutions."""

from __future__ import annotations

import oneflow as flow

from tensorcompat.extend import KERNELS as CORE
from tensorcompat.extend import Shape, Tensor
from tensorcompat_oneflow.kernels.tables import KERNELS

_NATIVE = {1: flow._C.conv1d, 2: flow._C.conv2d}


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
        x = CORE["pad_zeros"](x, dim=dim, before=0, after=after - before)
    padding = [before for before, _ in pads]
    return _NATIVE[len(stride)](
        x, weight, bias, list(stride), padding, list(dilation), groups, "channels_first"
    )
