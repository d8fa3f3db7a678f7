"""Average pooling."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.ops.convolution import PerAxis
from tensorcompat.ops.operands import constant
from tensorcompat.ops.result_types import pooled
from tensorcompat.ops.windows import (
    OutputSize,
    adaptive_ends,
    adaptive_type,
    batched_like,
    checked_geometry,
    checked_output_size,
    reference_adaptive_windows,
    reference_windows,
    take_or_zero,
    windows_of,
    with_batch,
    without_windows,
)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
]

# Every framework's kernel keeps a running sum, which loses digits in a larger window.
_LARGEST_NATIVE_WINDOW = 512
# The decomposition copies each window, so those that overlap much stay native for longer.
_LARGEST_OVERLAPPING_WINDOW = 4096


def _avg_pool_reference(
    spatial: int,
    x: Array,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    lengths = x.shape[-spatial:]
    margins = np.broadcast_to(padding, spatial) * count_include_pad
    axes = list(reference_windows(lengths, kernel_size, stride, padding, 1, ceil_mode))
    out = np.zeros((*x.shape[:-spatial], *map(len, axes)))
    for place in np.ndindex(*map(len, axes)):
        window, divisor = [], 1
        for axis, i, length, margin in zip(axes, place, lengths, margins, strict=True):
            window.append(slice(max(axis[i][0], 0), axis[i][-1] + 1))
            divisor *= np.count_nonzero((axis[i] >= -margin) & (axis[i] < length + margin))
        source, target = (..., *window), (..., *place)
        out[target] = x[source].sum(tuple(range(-spatial, 0))) / (divisor_override or divisor)
    return out


@op(functools.partial(_avg_pool_reference, 1), result=functools.partial(pooled, 1), aliases="none")
def avg_pool1d(
    x: Tensor,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of `x`, whose shape is ([batch,] channels, length).

    The part of a window that `ceil_mode` puts beyond the padding never counts.

    >>> tc.avg_pool1d(tc.asarray([[1.0, 3.0, 5.0]]), 2, ceil_mode=True)
    array([[2., 5.]], dtype=float32)
    """
    return _checked_average(1, x, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


@op(functools.partial(_avg_pool_reference, 2), result=functools.partial(pooled, 2), aliases="none")
def avg_pool2d(
    x: Tensor,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`avg_pool1d` on the last two axes. `divisor_override` replaces each window's size.

    >>> tc.avg_pool2d(tc.asarray([[[1.0, 2.0], [3.0, 4.0]]]), 2)
    array([[[2.5]]], dtype=float32)
    """
    return _checked_average(
        2, x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


@op(functools.partial(_avg_pool_reference, 3), result=functools.partial(pooled, 3), aliases="none")
def avg_pool3d(
    x: Tensor,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`avg_pool2d` on the last three axes.

    >>> tc.avg_pool3d(tc.reshape(tc.arange(8.0), (1, 2, 2, 2)), 2)
    array([[[[3.5]]]], dtype=float32)
    """
    return _checked_average(
        3, x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def _checked_average(
    spatial: int,
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> Tensor:
    checks.floats(input=x)
    geometry = checked_geometry(spatial, x, kernel_size, stride, padding, ceil_mode)
    count_padding = checks.flag(count_include_pad, "count_include_pad")
    divisor = checked_divisor(divisor)
    batch = with_batch(x, spatial)
    pool = _avg_pool.decomposition if _has_vast_windows(batch, geometry) else _avg_pool
    assert pool is not None
    return batched_like(pool(batch, count_padding=count_padding, divisor=divisor, **geometry), x)


def checked_divisor(divisor: int | None) -> int | None:
    if divisor is not None and (divisor := checks.integer(divisor, "divisor_override")) == 0:
        raise ArgumentError("divisor_override must not be 0; got 0")
    return divisor


def _has_vast_windows(x: Tensor, geometry: dict[str, Any]) -> bool:
    if backend_for(x).is_compiling():
        return False
    if (taps := math.prod(geometry["kernel_size"])) <= _LARGEST_NATIVE_WINDOW:
        return False
    overlap = max(axis.taps * axis.number / axis.length for axis in windows_of(x, **geometry))
    return overlap <= 4 or taps > _LARGEST_OVERLAPPING_WINDOW


@composite
def _avg_pool(x: Tensor, *, count_padding: bool, divisor: int | None, **geometry: Any) -> Tensor:
    counts = []
    for dim, axis in enumerate(windows_of(x, **geometry), 2):
        first, last = axis.ends()
        x = _sum_between(x, dim, first, last)
        padded = np.minimum(axis.taps, axis.length + axis.padding - axis.starts())
        counts.append(padded if count_padding else last - first + 1)
    return _divided(x, counts) if divisor is None else ops.div(x, divisor)


def _sum_between(x: Tensor, dim: int, first: Array, last: Array) -> Tensor:
    table = first + np.arange((last - first).max() + 1)[:, None]
    return ops.sum(take_or_zero(x, table, table <= last, dim), dim)


def _divided(x: Tensor, counts: Sequence[Array]) -> Tensor:
    """Divides by the size of each window, given its extent along each axis."""
    sizes = functools.reduce(np.multiply.outer, counts)
    return ops.div(x, int(sizes.max()) if sizes.min() == sizes.max() else constant(sizes, x))


def _adaptive_reference(spatial: int, x: Array, output_size: Any) -> Array:
    axes = list(reference_adaptive_windows(x.shape[-spatial:], output_size))
    out = np.zeros((*x.shape[:-spatial], *map(len, axes)))
    for place in np.ndindex(*map(len, axes)):
        window = [slice(axis[i][0], axis[i][-1] + 1) for axis, i in zip(axes, place, strict=True)]
        source, target = (..., *window), (..., *place)
        out[target] = x[source].mean(tuple(range(-spatial, 0)))
    return out


@op(
    functools.partial(_adaptive_reference, 1),
    result=functools.partial(adaptive_type, 1),
    aliases="none",
    sized_by=["output_size"],
)
def adaptive_avg_pool1d(x: Tensor, /, output_size: PerAxis) -> Tensor:
    """The means of `output_size` windows that cover the last axis. They may overlap by one.

    >>> tc.adaptive_avg_pool1d(tc.asarray([[1.0, 3.0, 5.0]]), 2)
    array([[2., 4.]], dtype=float32)
    """
    return _checked_adaptive(1, x, output_size)


@op(
    functools.partial(_adaptive_reference, 2),
    result=functools.partial(adaptive_type, 2),
    aliases="none",
    sized_by=["output_size"],
)
def adaptive_avg_pool2d(x: Tensor, /, output_size: OutputSize) -> Tensor:
    """`adaptive_avg_pool1d` on the last two axes. A size of None keeps an axis as it is.

    >>> tc.adaptive_avg_pool2d(tc.asarray([[[1.0, 2.0], [3.0, 4.0]]]), (1, None))
    array([[[2., 3.]]], dtype=float32)
    """
    return _checked_adaptive(2, x, output_size)


@op(
    functools.partial(_adaptive_reference, 3),
    result=functools.partial(adaptive_type, 3),
    aliases="none",
    sized_by=["output_size"],
)
def adaptive_avg_pool3d(x: Tensor, /, output_size: OutputSize) -> Tensor:
    """`adaptive_avg_pool2d` on the last three axes.

    >>> tc.adaptive_avg_pool3d(tc.reshape(tc.arange(8.0), (1, 2, 2, 2)), (1, 1, None))
    array([[[[3., 4.]]]], dtype=float32)
    """
    return _checked_adaptive(3, x, output_size)


def _checked_adaptive(spatial: int, x: Tensor, asked: OutputSize) -> Tensor:
    sizes = checked_output_size(spatial, x, asked)
    if any(size == 0 for size in sizes):
        return without_windows(x, sizes)
    return batched_like(_adaptive_in_short_sums(with_batch(x, spatial), sizes), x)


def _adaptive_in_short_sums(x: Tensor, sizes: Shape) -> Tensor:
    if backend_for(x).is_compiling() or max(sizes) == 1:
        return _adaptive_avg_pool(x, sizes=sizes)
    taps = [length // size + 1 for length, size in zip(x.shape[2:], sizes, strict=True)]
    if max(taps) > _LARGEST_NATIVE_WINDOW:
        return _adaptive_avg_pool.decompose((x,), {"sizes": sizes})
    for last in reversed(range(1, len(sizes))):
        if math.prod(taps[: last + 1]) > _LARGEST_NATIVE_WINDOW:
            x = _adaptive_avg_pool(x, sizes=(*tuple(x.shape)[2 : 2 + last], *sizes[last:]))
    return _adaptive_avg_pool(x, sizes=sizes)


@composite
def _adaptive_avg_pool(x: Tensor, *, sizes: Shape) -> Tensor:
    if all(size == 1 for size in sizes):
        return ops.mean(x, tuple(range(2, len(x.shape))), keepdim=True)
    counts = []
    for dim, size in enumerate(sizes, 2):
        first, last = adaptive_ends(x.shape[dim], size)
        x = _sum_between(x, dim, first, last)
        counts.append(last - first + 1)
    return _divided(x, counts)
