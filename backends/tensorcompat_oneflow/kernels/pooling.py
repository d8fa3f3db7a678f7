"""Pooling."""

from __future__ import annotations

import math
from typing import Any

import oneflow as flow

from tensorcompat.extend import MOST_FLOAT32_TERMS, Shape, Tensor, windows_of
from tensorcompat_oneflow.kernels.tables import KERNELS

_MAX = {3: flow._C.max_pool1d, 4: flow._C.max_pool2d, 5: flow._C.max_pool3d}
_AVERAGE = {3: flow._C.avg_pool1d, 4: flow._C.avg_pool2d, 5: flow._C.avg_pool3d}
_ADAPTIVE = {
    3: flow._C.adaptive_avg_pool1d,
    4: flow._C.adaptive_avg_pool2d,
    5: flow._C.adaptive_avg_pool3d,
}
# The native kernel keeps a plain running sum, which loses digits over a longer window.
_LONGEST_SUM = 512


def _is_ordinary(x: Tensor, geometry: dict[str, Any]) -> bool:
    """Whether no window, stride or dilation exceeds the input. That can overflow 32 bits."""
    axes = windows_of(x, **geometry)
    return all(max(axis.span, axis.stride, axis.dilation) <= axis.length for axis in axes)


def _widened(x: Tensor, terms: int) -> Tensor:
    """Quirk: the kernels and their gradients keep running sums."""
    return x.double() if terms > MOST_FLOAT32_TERMS and x.dtype is flow.float32 else x


@KERNELS.register("max_pool_with_indices")
def _max_pool_with_indices(x: Tensor, **geometry: Any) -> Any:
    if not x.is_floating_point() or not _is_ordinary(x, geometry):
        return NotImplemented
    overlap = math.prod(geometry["kernel_size"]) // math.prod(geometry["stride"])
    values, indices = _MAX[x.ndim](
        _widened(x, overlap), return_indices=True, data_format="channels_first", **geometry
    )
    return values.to(x.dtype), indices


@KERNELS.register("max_pool")
def _max_pool(x: Tensor, **geometry: Any) -> Any:
    both = _max_pool_with_indices(x, **geometry)
    return both if both is NotImplemented else both[0]


@KERNELS.register("avg_pool")
def _avg_pool(x: Tensor, *, count_padding: bool, divisor: int | None, **geometry: Any) -> Any:
    if not _is_ordinary(x, geometry) or not 0 <= (divisor or 0) < 2**31:
        return NotImplemented
    return _AVERAGE[x.ndim](
        _widened(x, math.prod(geometry["kernel_size"])),
        count_include_pad=count_padding,
        divisor_override=divisor or 0,
        data_format="channels_first",
        **geometry,
    ).to(x.dtype)


@KERNELS.register("adaptive_avg_pool")
def _adaptive_avg_pool(x: Tensor, *, sizes: Shape) -> Any:
    if math.prod(x.shape[2:]) > _LONGEST_SUM * math.prod(sizes):
        return NotImplemented
    # Quirk: it finds the windows in float32, from a position times the length.
    if any(length * size > 2**23 for length, size in zip(x.shape[2:], sizes, strict=True)):
        return NotImplemented
    return _ADAPTIVE[x.ndim](_widened(x, math.prod(sizes) // math.prod(x.shape[2:])), sizes).to(
        x.dtype
    )
