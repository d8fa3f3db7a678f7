"""Convolutions."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Shape, Tensor
from tensorcompat_torch.kernels.tables import FLOATS, KERNELS, shortcut

_NATIVE = {1: torch.conv1d, 2: torch.conv2d}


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
    if any(after != before for before, after in pads):
        extra = [pad for before, after in reversed(pads) for pad in (0, after - before)]
        x = torch.constant_pad_nd(x, extra)
    padding = [before for before, _ in pads]
    return _NATIVE[len(stride)](x, weight, bias, stride, padding, dilation, groups)


@shortcut("conv1d", FLOATS)
def _conv1d_shortcut(
    x: Tensor, weight: Tensor, bias: Tensor, stride: Any, padding: Any, dilation: Any, groups: int
) -> Any:
    if type(stride) is type(padding) is type(dilation) is type(groups) is int and dilation > 0:
        out = torch.conv1d(x, weight, bias, stride, padding, dilation, groups)
        # torch checks little when a tensor is empty.
        if out.numel() and x.numel():
            return out
    return NotImplemented
