"""Max pooling."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.kernel import composite
from tensorcompat.ops.convolution import PerAxis
from tensorcompat.ops.movement import take_table
from tensorcompat.ops.operands import constant, refuse_bool
from tensorcompat.ops.result_types import pooled
from tensorcompat.ops.windows import (
    batched_like,
    checked_geometry,
    reference_windows,
    windows_of,
    with_batch,
)

__all__ = ["max_pool1d", "max_pool2d"]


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
    leading, lengths = x.shape[:-spatial], x.shape[-spatial:]
    axes = list(reference_windows(lengths, kernel_size, stride, padding, dilation, ceil_mode))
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
    return _winners([x], geometry)[0]


@composite
def _max_pool_with_indices(x: Tensor, **geometry: Any) -> tuple[Tensor, Tensor]:
    lengths = tuple(x.shape)[2:]
    positions = constant(np.arange(math.prod(lengths)).reshape(1, 1, *lengths), x, "int64")
    values, indices = _winners([x, positions], geometry)
    return values, ops.broadcast_to(indices, tuple(values.shape))


def _winners(tensors: list[Tensor], geometry: dict[str, Any]) -> list[Tensor]:
    """Picks from each tensor at the maxima of the first, by a knockout between neighbours.

    The last axis goes first, so that ties are decided in row-major order. Padding is never read:
    a short window repeats its last element instead.
    """
    for dim, axis in reversed(list(enumerate(windows_of(tensors[0], **geometry), 2))):
        first, last = axis.ends()
        steps = np.arange(0, (last - first).max() + 1, axis.dilation)
        table = np.minimum(first[:, None] + steps, last[:, None])
        if len(steps) == 1:
            tensors = [take_table(x, table.ravel(), dim) for x in tensors]
        while table.shape[1] > 1:
            pairs = np.pad(table, ((0, 0), (0, table.shape[1] % 2)), "edge").reshape(-1, 2)
            earlier, later = ([take_table(x, side, dim) for x in tensors] for side in pairs.T)
            wins = ops.logical_or(ops.gt(later[0], earlier[0]), ops.isnan(later[0]))
            tensors = [ops.where(wins, *rivals) for rivals in zip(later, earlier, strict=True)]
            table = np.arange(len(pairs)).reshape(len(table), -1)
    return tensors
