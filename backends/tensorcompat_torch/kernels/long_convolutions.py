"""Convolutions with sums too long for the CPU's kernels, which keep running ones."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from tensorcompat.extend import Shape, Tensor
from tensorcompat_torch.kernels.running_sums import (
    SUMS_OVER_A_BATCH,
    exceeds,
    in_float64,
    needs_gradient,
)
from tensorcompat_torch.recording import is_saving

# The kernels add a window's taps one by one, and its channels in blocks.
_MOST_TAPS = 4096
_MOST_TERMS = 32768
PLAIN = {1: torch.conv1d, 2: torch.conv2d, 3: torch.conv3d}
TRANSPOSED = {1: torch.conv_transpose1d, 2: torch.conv_transpose2d, 3: torch.conv_transpose3d}


class Geometry(NamedTuple):
    """The arguments of `torch.convolution` that follow the tensors."""

    stride: Shape
    padding: Shape
    dilation: Shape
    transposed: bool
    output_padding: Shape
    groups: int

    def plain(self, padding: Shape) -> Geometry:
        """That of a convolution that is not transposed. torch 2.8 cannot compile `_replace`."""
        return Geometry(
            self.stride, padding, self.dilation, False, (0,) * len(padding), self.groups
        )


def may_drift(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """A quick test, for shortcuts to decline on."""
    if exceeds(weight.numel(), _MOST_TAPS, if_unknown=False) and _has_long_window(weight):
        return True
    return needs_gradient(weight, bias) and exceeds(
        x.numel(), SUMS_OVER_A_BATCH.float32 * x.size(1 - weight.ndim), if_unknown=False
    )


def _has_long_window(weight: Tensor) -> bool:
    taps = math.prod(weight.shape[2:])
    return exceeds(taps, _MOST_TAPS, if_unknown=False) or any(
        exceeds(taps * channels, _MOST_TERMS, if_unknown=False) for channels in weight.shape[:2]
    )


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    if not (may_drift(x, weight, bias) and x.is_cpu and x.dtype == weight.dtype == torch.float32):
        return _native(x, weight, bias, geometry)
    if torch.is_autocast_enabled("cpu"):
        return _native(x, weight, bias, geometry)
    if _has_long_window(weight) or _refuses_functions():
        return in_float64(_native, x, weight, bias, geometry)
    if is_saving():  # A saved program keeps no backward pass.
        return _native(x, weight, bias, geometry)
    return _Convolution.apply(x, weight, bias, geometry)


def _refuses_functions() -> bool:
    return not torch.compiler.is_compiling() and bool(
        torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0
    )


def _native(x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    stride, padding, dilation, transposed, output_padding, groups = geometry
    if transposed:
        native = TRANSPOSED[len(stride)]
        return native(x, weight, bias, stride, padding, output_padding, groups, dilation)
    return PLAIN[len(stride)](x, weight, bias, stride, padding, dilation, groups)


class _Convolution(torch.autograd.Function):  # type: ignore[misc]
    """The native kernels, but that the gradients of the weight and bias are added in pairs."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, geometry: Geometry) -> Any:
        context.save_for_backward(x, weight)
        context.geometry = geometry
        return _native(x, weight, bias, geometry)

    @staticmethod
    def backward(context: Any, g: Tensor) -> Any:
        (x, weight), geometry = context.saved_tensors, context.geometry
        found: list[Tensor | None] = [None] * 4
        if context.needs_input_grad[0]:
            found[0] = _native_gradient(g, x, weight, geometry, 0)
        if context.needs_input_grad[1]:
            plain = geometry.plain(geometry.padding)
            # A transposed convolution is the adjoint of a plain one, with the same weight.
            pair = (x, g) if geometry.transposed else (g, x)
            found[1] = _weight_gradient(*pair, weight, plain)
        if context.needs_input_grad[2]:
            found[2] = g.sum(tuple(range(2, g.ndim))).sum(0)
        return tuple(found)


def _native_gradient(g: Tensor, x: Tensor, weight: Tensor, geometry: Geometry, at: int) -> Tensor:
    wanted = [position == at for position in range(3)]
    return torch.ops.aten.convolution_backward(g, x, weight, None, *geometry, wanted)[at]


def _weight_gradient(g: Tensor, x: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    """Halves the batch, and then the positions, until few enough terms are left."""
    if not SUMS_OVER_A_BATCH.is_passed(g, g.numel() // g.shape[1]):
        return _native_gradient(g, x, weight, geometry, 1)
    if g.shape[0] > 1:
        halves = list(zip(g.tensor_split(2), x.tensor_split(2), strict=True))
    else:
        if any(geometry.padding):
            x = torch.constant_pad_nd(x, [pad for pad in geometry.padding[::-1] for _ in range(2)])
            geometry = geometry.plain((0,) * len(geometry.padding))
        dim = 2
        for other in range(3, g.ndim):
            dim = other if g.shape[other] > g.shape[dim] else dim
        step = geometry.stride[dim - 2]
        span = geometry.dilation[dim - 2] * (weight.shape[dim] - 1) + 1
        middle = g.shape[dim] // 2
        halves = [
            (g.narrow(dim, start, count), x.narrow(dim, start * step, (count - 1) * step + span))
            for start, count in ((0, middle), (middle, g.shape[dim] - middle))
        ]
    first, second = (_weight_gradient(*half, weight, geometry) for half in halves)
    return first + second
