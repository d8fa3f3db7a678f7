"""Pooling."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F

from tensorcompat.extend import Function, Shape, Tensor
from tensorcompat_torch.kernels.running_sums import (
    SINGLE_SUM,
    exceeds,
    gradient_drifts,
    in_float64,
    sum_drifts,
)
from tensorcompat_torch.kernels.tables import FLOATS, KERNELS, ONE, ZERO, has_room, shortcut

# By the rank of the input.
_MAX_WITH_INDICES: dict[int, Function] = {
    3: torch.max_pool1d_with_indices,
    4: F.max_pool2d_with_indices,
    5: F.max_pool3d_with_indices,
}
_ADAPTIVE_MAX: dict[int, Function] = {
    3: torch.adaptive_max_pool1d,
    4: F.adaptive_max_pool2d_with_indices,
    5: F.adaptive_max_pool3d_with_indices,
}
_ADAPTIVE_AVERAGE: dict[int, Function] = {
    3: F.adaptive_avg_pool1d,
    4: F.adaptive_avg_pool2d,
    5: F.adaptive_avg_pool3d,
}


def _overlap(geometry: dict[str, Any]) -> int:
    """How many windows may hold one element."""
    return int(math.prod(geometry["kernel_size"]) // math.prod(geometry["stride"]))


@KERNELS.register("max_pool")
def _max_pool(x: Tensor, **geometry: Any) -> Tensor:
    if gradient_drifts(x, _overlap(geometry)):
        return in_float64(_max_pool, x, **geometry)
    if x.ndim == 5:
        return torch.max_pool3d(x, **geometry)
    if x.ndim == 4:
        return torch.max_pool2d(x, **geometry)
    if x.is_floating_point():
        return torch.max_pool1d(x, **geometry)
    return torch.max_pool1d_with_indices(x, **geometry)[0]


@KERNELS.register("max_pool_with_indices")
def _max_pool_with_indices(x: Tensor, **geometry: Any) -> Any:
    native = _MAX_WITH_INDICES[x.ndim]
    if gradient_drifts(x, _overlap(geometry)):
        values, indices = native(x.double(), **geometry)
        return values.float(), indices
    return native(x, **geometry)


@KERNELS.register("adaptive_max_pool_with_indices")
def _adaptive_max_pool_with_indices(x: Tensor, *, sizes: Shape) -> Any:
    native = _ADAPTIVE_MAX[x.ndim]
    if gradient_drifts(x, math.prod(sizes) // math.prod(x.shape[2:])):
        values, indices = native(x.double(), sizes)
        return values.float(), indices
    return native(x, sizes)


@KERNELS.register("adaptive_max_pool")
def _adaptive_max_pool(x: Tensor, *, sizes: Shape) -> Tensor:
    return _adaptive_max_pool_with_indices(x, sizes=sizes)[0]


@KERNELS.register("avg_pool")
def _avg_pool(x: Tensor, *, count_padding: bool, divisor: int | None, **geometry: Any) -> Any:
    if sum_drifts(x, math.prod(geometry["kernel_size"])):
        wide = _avg_pool(x.double(), count_padding=count_padding, divisor=divisor, **geometry)
        return wide if wide is NotImplemented else wide.float()
    if x.ndim == 3:
        return F.avg_pool1d(x, count_include_pad=count_padding, **geometry)
    native = F.avg_pool2d if x.ndim == 4 else _avg_pool3d
    return native(x, count_include_pad=count_padding, divisor_override=divisor, **geometry)


def _avg_pool3d(x: Tensor, *, kernel_size: Shape, **options: Any) -> Any:
    # Quirk: it refuses a window that only fits with the padding.
    for taps, length in zip(kernel_size, x.shape[2:], strict=True):
        if exceeds(taps, length, if_unknown=False):
            return NotImplemented
    if x.is_cpu and x.element_size() < 4:  # There is no kernel for half precision.
        return F.avg_pool3d(x.float(), kernel_size, **options).to(x.dtype)
    return F.avg_pool3d(x, kernel_size, **options)


@KERNELS.register("adaptive_avg_pool")
def _adaptive_avg_pool(x: Tensor, *, sizes: Shape) -> Tensor:
    native = _ADAPTIVE_AVERAGE[x.ndim]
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
