"""Reducing groups of embeddings."""

from __future__ import annotations

import itertools
from typing import Any, Literal, get_args

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.bounds import checked_index, refused_where, require_integers
from tensorcompat.ops.gathering import checked_padding_row
from tensorcompat.ops.movement import narrow
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.ops.ordering import positions_along

__all__ = ["embedding_bag"]

BagMode = Literal["sum", "mean", "max"]


def _reference(
    x: Array,
    weight: Array,
    offsets: Any = None,
    mode: str = "mean",
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Array:
    if offsets is None:
        bounds = [row * x.shape[1] for row in range(len(x) + 1)]
    else:
        bounds = [*offsets, *[x.size] * (not include_last_offset)]
    rows = weight[x.ravel()]
    rows = rows if per_sample_weights is None else rows * per_sample_weights.reshape(-1, 1)
    counted = x.ravel() != (-1 if padding_idx is None else padding_idx % len(weight))
    out = np.zeros((len(bounds) - 1, weight.shape[1]), weight.dtype)
    for bag, (start, stop) in enumerate(itertools.pairwise(bounds)):
        if len(members := rows[start:stop][counted[start:stop]]):
            out[bag] = getattr(members, mode)(0)
    return out


def _type(
    x: TensorType, weight: TensorType, offsets: Any, include_last_offset: bool, **_: Any
) -> TensorType:
    bags = x.shape[0] if offsets is None else offsets.shape[0] - int(include_last_offset)
    return weight.resized(0, bags)


@op(_reference, result=_type, aliases="first")
def embedding_bag(
    x: Tensor,
    /,
    weight: Tensor,
    offsets: Tensor | None = None,
    *,
    mode: BagMode = "mean",
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """For each bag of integers, the sum, mean or maximum of the rows of `weight` that they name.

    The bags are the rows of a 2-d `x`, or start at the `offsets` of a 1-d one. `padding_idx` is
    left out, and an empty bag gives zeros. The first of equal maxima gets the gradient.

    >>> tc.embedding_bag(tc.asarray([[0, 1], [1, 1]]), tc.asarray([[2.0], [4.0]]))
    array([[3.],
           [4.]], dtype=float32)
    """
    require_integers(x, "input")
    checks.floats(weight=weight, per_sample_weights=per_sample_weights)
    checks.tensors(input=x, weight=weight, offsets=offsets)
    padding_idx = checked_padding_row(weight, padding_idx)
    mode = checks.choice(mode, "mode", get_args(BagMode))
    if per_sample_weights is not None:
        if mode != "sum":
            raise ArgumentError(f"only the mode 'sum' takes per_sample_weights; got {mode!r}")
        checks.shape_of(per_sample_weights, "per_sample_weights", tuple(x.shape))
        per_sample_weights = ops.flatten(per_sample_weights)
    bounds = _bounds(x, offsets, checks.flag(include_last_offset, "include_last_offset"))
    index = checked_index(ops.flatten(x), weight.shape[0])
    checks.allocatable((index.shape[0] + bounds.shape[0], weight.shape[1]), weight)
    return _embedding_bag(
        weight, index, bounds, per_sample_weights, mode=mode, padding_idx=padding_idx
    )


def _bounds(x: Tensor, offsets: Tensor | None, has_last: bool) -> Tensor:
    """Where each bag starts in the flattened `x`, and then where the last one ends."""
    if len(x.shape) != (2 if offsets is None else 1):
        raise ArgumentError(
            f"input must have one axis with offsets, and two without; got shape {tuple(x.shape)}"
        )
    if offsets is None:
        return ops.mul(ops.arange(x.shape[0] + 1, like=x), x.shape[1])
    require_integers(offsets, "offsets")
    if len(offsets.shape) != 1 or offsets.shape[0] == 0:
        raise ArgumentError(
            f"offsets must have one axis that is not empty; got shape {tuple(offsets.shape)}"
        )
    bounds = cast(offsets, "int64")
    bounds = bounds if has_last else ops.pad(bounds, (0, 1), value=x.shape[0])
    count = bounds.shape[0] - 1
    starts, ends = (narrow(bounds, dim=0, start=at, length=count) for at in (0, 1))
    first, last = (narrow(bounds, dim=0, start=at, length=1) for at in (0, count))
    faults = ops.cat([ops.ne(first, 0), ops.lt(ends, starts), ops.ne(last, x.shape[0])])
    return refused_where(faults, bounds, "offsets must rise from 0 to the length of input")


@composite
def _embedding_bag(
    weight: Tensor,
    index: Tensor,
    bounds: Tensor,
    scales: Tensor | None,
    *,
    mode: BagMode,
    padding_idx: int | None,
) -> Tensor:
    count, size = bounds.shape[0] - 1, index.shape[0]
    sizes = ops.sub(*(narrow(bounds, dim=0, start=at, length=count) for at in (1, 0)))
    bags, rows = ops.repeat_interleave(sizes, output_size=size), ops.embedding(index, weight)
    if padding_idx is not None:
        # One more bag takes the padding.
        is_padding = ops.eq(index, padding_idx)
        bags = ops.where(is_padding, count, bags)
        rows = ops.where(ops.unsqueeze(is_padding, 1), 0.0, rows)
    rows = rows if scales is None else ops.mul(rows, ops.unsqueeze(scales, 1))
    places = ops.broadcast_to(ops.unsqueeze(bags, 1), tuple(rows.shape))
    zeros = ops.zeros(count + 1, weight.shape[1], dtype=dtype_of(weight), like=weight)
    if mode == "max":
        out = _first_maxima(zeros, places, rows)
    else:
        out = ops.scatter_reduce(zeros, 0, places, rows, mode, include_self=mode == "sum")
    return narrow(out, dim=0, start=0, length=count)


def _first_maxima(zeros: Tensor, places: Tensor, rows: Tensor) -> Tensor:
    size = rows.shape[0]
    best = ops.scatter_reduce(zeros, 0, places, ops.stop_gradient(rows), "amax", include_self=False)
    wins = ops.logical_or(ops.eq(rows, ops.gather(best, 0, places)), ops.isnan(rows))
    # An empty bag reads a row of zeros after the others.
    nowhere = ops.full_like(zeros, size, dtype="int64")
    winners = ops.where(wins, positions_along(rows, 0), size)
    first = ops.scatter_reduce(nowhere, 0, places, winners, "amin")
    return ops.gather(ops.pad(rows, (0, 0, 0, 1)), 0, first)
