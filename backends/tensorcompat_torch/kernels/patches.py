"""Moving pixels between an image's axes and its channels."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F

from tensorcompat.extend import Function, Shape, Tensor
from tensorcompat_torch.kernels.running_sums import gradient_drifts, in_float64, sum_drifts
from tensorcompat_torch.kernels.tables import KERNELS


def _with_one_factor(native: Function) -> Function:
    def run(x: Tensor, *, factors: Shape) -> Any:
        if factors[0] != factors[1]:
            return NotImplemented
        if x.ndim == 5:  # Quirk: it raises if the input or the cotangent has its channels last.
            return native(x.flatten(0, 1), factors[0]).unflatten(0, x.shape[:2])
        return native(x, factors[0])

    return run


KERNELS["pixel_shuffle"] = _with_one_factor(torch.pixel_shuffle)
KERNELS["pixel_unshuffle"] = _with_one_factor(torch.pixel_unshuffle)


def _overlap(geometry: dict[str, Shape]) -> int:
    """How many windows may hold one pixel."""
    axes = zip(geometry["kernel_size"], geometry["dilation"], geometry["stride"], strict=True)
    return math.prod([min(taps, taps * gap // step + 1) for taps, gap, step in axes])


@KERNELS.register("im2col")
def _im2col(x: Tensor, **geometry: Shape) -> Any:
    if not x.is_floating_point():
        return NotImplemented
    if gradient_drifts(x, _overlap(geometry)):
        return in_float64(F.unfold, x, **geometry)
    return F.unfold(x, **geometry)


@KERNELS.register("col2im")
def _col2im(x: Tensor, *, sizes: Shape, **geometry: Shape) -> Any:
    if not x.is_floating_point():
        return NotImplemented
    if sum_drifts(x, _overlap(geometry)):
        return in_float64(F.fold, x, sizes, **geometry)
    return F.fold(x, sizes, **geometry)
