"""Max pooling."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.kernel import composite
from tensorcompat.ops.convolution import PerAxis
from tensorcompat.ops.movement import take_table
from tensorcompat.ops.operands import cast, constant, refuse_bool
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
    windows_of,
    with_batch,
    without_windows,
)

__all__ = [
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]


def _max_pool_reference(
    spatial: int,
    x: Array,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    axes = reference_windows(x.shape[-spatial:], kernel_size, stride, padding, dilation, ceil_mode)
    return _reference_maxima(x, list(axes), return_indices)


def _reference_maxima(x: Array, axes: list[list[Array]], return_indices: bool) -> Any:
    leading, lengths = x.shape[: -len(axes)], x.shape[-len(axes) :]
    flat = x.reshape(*leading, math.prod(lengths))
    indices = np.zeros((*leading, *map(len, axes)), np.int64)
    for place in np.ndindex(*map(len, axes)):
        taps = [axis[i] for axis, i in zip(axes, place, strict=True)]
        inside = [at[(at >= 0) & (at < length)] for at, length in zip(taps, lengths, strict=True)]
        positions = np.ravel_multi_index(np.ix_(*inside), lengths).ravel()
        window = flat[..., positions]
        last_nan = np.where(np.isnan(window), positions, -1).max(-1)
        target = (..., *place)
        indices[target] = np.where(last_nan < 0, positions[window.argmax(-1)], last_nan)
    picks = indices.reshape(*leading, math.prod(map(len, axes)))
    values = np.take_along_axis(flat, picks, -1).reshape(indices.shape)
    return (values, indices) if return_indices else values


@op(functools.partial(_max_pool_reference, 1), result=functools.partial(pooled, 1), aliases="none")
def max_pool1d(
    x: Tensor,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The largest element of each window of `x`, whose shape is ([batch,] channels, length).

    The gradient and the index go to the first maximum. NaN counts as the largest, and the last
    NaN gives the index. A dilated window that holds only padding is refused.

    >>> tc.max_pool1d(tc.asarray([[1, 3, 2, 2, 0]]), 2, ceil_mode=True, return_indices=True)
    (array([[3, 2, 0]]), array([[1, 2, 4]]))
    """
    return _checked(1, x, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@op(functools.partial(_max_pool_reference, 2), result=functools.partial(pooled, 2), aliases="none")
def max_pool2d(
    x: Tensor,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """`max_pool1d` on the last two axes. An index counts their elements in row-major order.

    >>> tc.max_pool2d(tc.asarray([[[1.0, 2.0, 3.0], [6.0, 5.0, 4.0]]]), 2, stride=1)
    array([[[6., 5.]]], dtype=float32)
    """
    return _checked(2, x, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@op(functools.partial(_max_pool_reference, 3), result=functools.partial(pooled, 3), aliases="none")
def max_pool3d(
    x: Tensor,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """`max_pool2d` on the last three axes.

    >>> tc.max_pool3d(tc.reshape(tc.arange(8.0), (1, 2, 2, 2)), (2, 2, 1))
    array([[[[6., 7.]]]], dtype=float32)
    """
    return _checked(3, x, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def _checked(
    spatial: int,
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    dilation: PerAxis,
    ceil_mode: bool,
    return_indices: bool,
) -> Tensor:
    refuse_bool(checks.tensor(x))
    gaps = checks.per_axis(dilation, "dilation", spatial, minimum=1)
    geometry = checked_geometry(spatial, x, kernel_size, stride, padding, ceil_mode, gaps)
    batched = with_batch(x, spatial)
    if not checks.flag(return_indices, "return_indices"):
        return batched_like(_max_pool(batched, dilation=gaps, **geometry), x)
    values, indices = _max_pool_with_indices(batched, dilation=gaps, **geometry)
    return batched_like(values, x), batched_like(indices, x)


@composite
def _max_pool(x: Tensor, **geometry: Any) -> Tensor:
    return _winners([x], _tables_of(x, geometry))[0]


@composite
def _max_pool_with_indices(x: Tensor, **geometry: Any) -> tuple[Tensor, Tensor]:
    return _winners_and_indices(x, _tables_of(x, geometry))


def _tables_of(x: Tensor, geometry: dict[str, Any]) -> list[Array]:
    return [_table(*axis.ends(), axis.dilation) for axis in windows_of(x, **geometry)]


def _table(first: Array, last: Array, dilation: int = 1) -> Array:
    """A row of positions for each window. A short one repeats its last, and so reads no padding."""
    steps = np.arange(0, (last - first).max() + 1, dilation)
    return np.minimum(first[:, None] + steps, last[:, None])


def _winners_and_indices(x: Tensor, tables: Sequence[Array]) -> tuple[Tensor, Tensor]:
    lengths = tuple(x.shape)[2:]
    positions = constant(np.arange(math.prod(lengths)).reshape(1, 1, *lengths), x, "int64")
    values, indices = _winners([x, positions], tables)
    return values, ops.broadcast_to(indices, tuple(values.shape))


def _winners(tensors: list[Tensor], tables: Sequence[Array]) -> list[Tensor]:
    """Picks from each tensor at the maxima of the first, by a knockout between neighbours.

    The last axis goes first, so that ties are decided in row-major order.
    """
    for dim, table in reversed(list(enumerate(tables, 2))):
        if table.shape[1] == 1:
            tensors = [take_table(x, table.ravel(), dim) for x in tensors]
        while table.shape[1] > 1:
            pairs = np.pad(table, ((0, 0), (0, table.shape[1] % 2)), "edge").reshape(-1, 2)
            earlier, later = ([take_table(x, side, dim) for x in tensors] for side in pairs.T)
            wins = ops.logical_or(ops.gt(later[0], earlier[0]), ops.isnan(later[0]))
            tensors = [ops.where(wins, *rivals) for rivals in zip(later, earlier, strict=True)]
            table = np.arange(len(pairs)).reshape(len(table), -1)
    return tensors


def _adaptive_reference(
    spatial: int, x: Array, output_size: Any, return_indices: bool = False
) -> Any:
    axes = reference_adaptive_windows(x.shape[-spatial:], output_size)
    return _reference_maxima(x, list(axes), return_indices)


@op(
    functools.partial(_adaptive_reference, 1),
    result=functools.partial(adaptive_type, 1),
    aliases="none",
    sized_by=["output_size"],
)
def adaptive_max_pool1d(x: Tensor, /, output_size: PerAxis, return_indices: bool = False) -> Tensor:
    """The maxima of the windows of `adaptive_avg_pool1d`. Ties and NaN are as in `max_pool1d`.

    >>> tc.adaptive_max_pool1d(tc.asarray([[1.0, 3.0, 2.0]]), 2, return_indices=True)
    (array([[3., 3.]], dtype=float32), array([[1, 1]]))
    """
    return _checked_adaptive(1, x, output_size, return_indices)


@op(
    functools.partial(_adaptive_reference, 2),
    result=functools.partial(adaptive_type, 2),
    aliases="none",
    sized_by=["output_size"],
)
def adaptive_max_pool2d(
    x: Tensor, /, output_size: OutputSize, return_indices: bool = False
) -> Tensor:
    """`adaptive_max_pool1d` on the last two axes. A size of None keeps an axis as it is.

    >>> tc.adaptive_max_pool2d(tc.asarray([[[1.0, 4.0], [3.0, 2.0]]]), (1, None))
    array([[[3., 4.]]], dtype=float32)
    """
    return _checked_adaptive(2, x, output_size, return_indices)


@op(
    functools.partial(_adaptive_reference, 3),
    result=functools.partial(adaptive_type, 3),
    aliases="none",
    sized_by=["output_size"],
)
def adaptive_max_pool3d(
    x: Tensor, /, output_size: OutputSize, return_indices: bool = False
) -> Tensor:
    """`adaptive_max_pool2d` on the last three axes.

    >>> tc.adaptive_max_pool3d(tc.reshape(tc.arange(8.0), (1, 2, 2, 2)), 1)
    array([[[[7.]]]], dtype=float32)
    """
    return _checked_adaptive(3, x, output_size, return_indices)


def _checked_adaptive(spatial: int, x: Tensor, asked: OutputSize, return_indices: bool) -> Tensor:
    sizes = checked_output_size(spatial, x, asked)
    return_indices = checks.flag(return_indices, "return_indices")
    if any(size == 0 for size in sizes):
        empty = without_windows(x, sizes)
        return (empty, cast(empty, "int64")) if return_indices else empty
    batched = with_batch(x, spatial)
    if not return_indices:
        return batched_like(_adaptive_max_pool(batched, sizes=sizes), x)
    values, indices = _adaptive_max_pool_with_indices(batched, sizes=sizes)
    return batched_like(values, x), batched_like(indices, x)


@composite
def _adaptive_max_pool(x: Tensor, *, sizes: Shape) -> Tensor:
    if geometry := _even_windows(x, sizes):
        return _max_pool(x, **geometry)
    return _winners([x], _adaptive_tables(x, sizes))[0]


@composite
def _adaptive_max_pool_with_indices(x: Tensor, *, sizes: Shape) -> Any:
    if geometry := _even_windows(x, sizes):
        return _max_pool_with_indices(x, **geometry)
    return _winners_and_indices(x, _adaptive_tables(x, sizes))


def _even_windows(x: Tensor, sizes: Shape) -> dict[str, Any] | None:
    """The parameters of `_max_pool`, if `sizes` divide the axes."""
    taps, rests = zip(*map(divmod, tuple(x.shape)[2:], sizes), strict=True)
    if any(rests):
        return None
    usual = {"padding": (0,) * len(taps), "dilation": (1,) * len(taps), "ceil_mode": False}
    return {"kernel_size": taps, "stride": taps, **usual}


def _adaptive_tables(x: Tensor, sizes: Shape) -> list[Array]:
    return [_table(*ends) for ends in map(adaptive_ends, tuple(x.shape)[2:], sizes)]
