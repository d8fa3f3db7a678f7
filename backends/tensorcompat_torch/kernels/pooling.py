"""Pooling."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F

from tensorcompat.extend import Function, Shape, Tensor
from tensorcompat_torch.kernels.running_sums import (
    SINGLE_SUM,
    gradient_drifts,
    in_float64,
    sum_drifts,
)
from tensorcompat_torch.kernels.tables import FLOATS, KERNELS, ONE, ZERO, has_room, shortcut


def _overlap(geometry: dict[str, Any]) -> int:
    """How many windows may hold one element."""
    return int(math.prod(geometry["kernel_size"]) // math.prod(geometry["stride"]))


@KERNELS.register("max_pool")
def _max_pool(x: Tensor, **geometry: Any) -> Tensor:
    if gradient_drifts(x, _overlap(geometry)):
        return in_float64(_max_pool, x, **geometry)
    if x.ndim == 4:
        return torch.max_pool2d(x, **geometry)
    if x.is_floating_point():
        return torch.max_pool1d(x, **geometry)
    return torch.max_pool1d_with_indices(x, **geometry)[0]


@KERNELS.register("max_pool_with_indices")
def _max_pool_with_indices(x: Tensor, **geometry: Any) -> Any:
    native = F.max_pool2d_with_indices if x.ndim == 4 else F.max_pool1d_with_indices
    if gradient_drifts(x, _overlap(geometry)):
        values, indices = native(x.double(), **geometry)
        return values.float(), indices
    return native(x, **geometry)


@KERNELS.register("avg_pool")
def _avg_pool(x: Tensor, *, count_padding: bool, divisor: int | None, **geometry: Any) -> Tensor:
    if sum_drifts(x, math.prod(geometry["kernel_size"])):
        return in_float64(_avg_pool, x, count_padding=count_padding, divisor=divisor, **geometry)
    if x.ndim == 3:
        return F.avg_pool1d(x, count_include_pad=count_padding, **geometry)
    return F.avg_pool2d(x, count_include_pad=count_padding, divisor_override=divisor, **geometry)


@KERNELS.register("adaptive_avg_pool")
def _adaptive_avg_pool(x: Tensor, *, sizes: Shape) -> Tensor:
    native: Function = F.adaptive_avg_pool1d if x.ndim == 3 else F.adaptive_avg_pool2d
    inputs, outputs = math.prod(x.shape[2:]), math.prod(sizes)
    # A global mean is added in pairs.
    is_long = any(size != 1 for size in sizes) and sum_drifts(x, inputs // outputs)
    if is_long or gradient_drifts(x, outputs // inputs):
        return in_float64(native, x, sizes)
    return native(x, sizes)


@shortcut("max_pool1d", FLOATS)
def _max_pool1d_shortcut(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
    return_indices: Any = False,
) -> Any:
    step = kernel_size if stride is None else stride
    is_plain = padding is ZERO and dilation is ONE and ceil_mode is return_indices is False
    if is_plain and type(kernel_size) is type(step) is int and has_room(x) and x.ndim == 3:
        if gradient_drifts(x, kernel_size // max(step, 1)):
            return NotImplemented
        return (
            torch.max_pool1d(x, kernel_size, step)
            if max(kernel_size, step) <= x.shape[2]
            else NotImplemented
        )
    return NotImplemented


@shortcut("adaptive_avg_pool2d", FLOATS)
def _adaptive_avg_pool2d_shortcut(x: Tensor, output_size: Any) -> Any:
    size = output_size
    if not (type(size) is int and size > 0 and has_room(x, size * size) and x.ndim == 4):
        return NotImplemented
    # Quirk: unless it takes the global mean, it keeps a running sum.
    if size > 1 and SINGLE_SUM.is_passed(x, (x.shape[2] // size + 1) * (x.shape[3] // size + 1)):
        return NotImplemented
    return NotImplemented if gradient_drifts(x, size * size) else F.adaptive_avg_pool2d(x, size)
