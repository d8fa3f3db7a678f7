"""The values at given ranks along an axis, and the most frequent one."""

from __future__ import annotations

import math
from typing import Any, Literal, get_args

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Function, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.bounds import refused_where
from tensorcompat.ops.movement import move_axis, narrow
from tensorcompat.ops.operands import Operand, cast, dtype_of, refuse_bool
from tensorcompat.ops.ordering import (
    Ranked,
    numpy_picked,
    picked,
    picked_type,
    positions_along,
    starts_of_runs,
)
from tensorcompat.ops.reductions import kept_shape, reduced_axes, refuse_empty
from tensorcompat.ops.result_types import reduction

__all__ = ["kthvalue", "median", "mode", "nanmedian", "nanquantile", "quantile"]

Interpolation = Literal["linear", "lower", "higher", "midpoint", "nearest"]


def _kthvalue_reference(x: Array, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    return numpy_picked(lambda row: np.argsort(row, kind="stable")[k - 1], x, dim, keepdim)


@op(_kthvalue_reference, result=picked_type, aliases="first")
def kthvalue(x: Tensor, /, k: int, dim: int = -1, keepdim: bool = False) -> Ranked:
    """The `k`th of the `values` that `sort` gives along `dim`, counted from 1, and its `indices`.

    >>> tc.kthvalue(tc.asarray([5, 1, 3]), 2).values
    array(3)
    """
    checks.tensor(x)
    dim = checks.axis(dim, len(x.shape))
    size = x.shape[dim] if len(x.shape) > 0 else 1
    if not 1 <= (k := checks.integer(k, "k")) <= size:
        raise ArgumentError(f"k must be from 1 to {size}; got {k}")
    return picked(_kthvalue, x, dim, keepdim, k=k)


@composite
def _kthvalue(x: Tensor, *, dim: int, k: int) -> tuple[Tensor, Tensor]:
    index = narrow(ops.argsort(x, dim), dim=dim, start=k - 1, length=1)
    return ops.gather(x, dim, index), index


def _median_reference(skip_nan: bool) -> Function:
    def middle(row: Array) -> Any:
        missing = row != row
        if missing.all() or (missing.any() and not skip_nan):
            return missing.argmax()
        return np.argsort(row, kind="stable")[(np.sum(~missing) - 1) // 2]

    return lambda x, dim=None, keepdim=False: numpy_picked(middle, x, dim, keepdim)


@op(_median_reference(skip_nan=False), result=picked_type, aliases="first")
def median(x: Tensor, /, dim: int | None = None, keepdim: bool = False) -> Tensor | Ranked:
    """The middle value, or the lower of two. With `dim`: such `values`, and their `indices`.

    The first NaN wins. Without `dim`, equal values share the gradient.

    >>> tc.median(tc.asarray([4, 1, 3, 2]))
    array(2)
    """
    return _middle(x, dim, keepdim, skip_nan=False)


@op(_median_reference(skip_nan=True), result=picked_type, aliases="first")
def nanmedian(x: Tensor, /, dim: int | None = None, keepdim: bool = False) -> Tensor | Ranked:
    """The `median` of the values that are not NaN, or NaN if there are none.

    >>> tc.nanmedian(tc.asarray([1.0, np.nan, 3.0, 2.0]))
    array(2., dtype=float32)
    """
    return _middle(x, dim, keepdim, skip_nan=True)


def _middle(x: Tensor, dim: int | None, keepdim: bool, *, skip_nan: bool) -> Tensor | Ranked:
    refuse_bool(checks.tensor(x))
    if dim is not None:
        return picked(_median, x, dim, keepdim, skip_nan=skip_nan)
    refuse_empty(x, None)
    shape = (1,) * len(x.shape) if checks.flag(keepdim, "keepdim") else ()
    return ops.reshape(_overall_median(ops.flatten(x), skip_nan=skip_nan), shape)


@composite
def _median(x: Tensor, *, dim: int, skip_nan: bool) -> tuple[Tensor, Tensor]:
    """NaN sorts last, so the count of the numbers is the rank of the first NaN."""
    is_number = ops.eq(x, x)
    count = ops.sum(is_number, dim, keepdim=True)
    rank = ops.floor_divide(ops.clamp(ops.sub(count, 1), 0), 2)
    if not skip_nan:
        rank = ops.where(ops.all(is_number, dim, keepdim=True), rank, count)
    index = ops.gather(ops.argsort(x, dim), dim, rank)
    return ops.gather(x, dim, index), index


@composite
def _overall_median(x: Tensor, *, skip_nan: bool) -> Tensor:
    """Of one axis. The result has one element."""
    value, _ = _median(ops.stop_gradient(x), dim=0, skip_nan=skip_nan)
    if not dtypes.is_float(dtype_of(x)):
        return value
    return ops.amax(ops.where(ops.logical_or(ops.eq(x, value), ops.isnan(value)), x, -math.inf))


def _mode_reference(x: Array, dim: int = -1, keepdim: bool = False) -> Any:
    def position(row: Array) -> Any:
        values, counts = np.unique(row[row == row], return_counts=True)
        return np.flatnonzero(row == values[counts.argmax()])[-1] if values.size else 0

    return numpy_picked(position, x, dim, keepdim)


@op(_mode_reference, result=picked_type, aliases="first")
def mode(x: Tensor, /, dim: int = -1, keepdim: bool = False) -> Ranked:
    """The smallest of the most frequent `values` along `dim`, and the `indices` of their last use.

    NaN equals nothing.

    >>> tc.mode(tc.asarray([2, 7, 2, 7, 1]))
    Ranked(values=array(2), indices=array(2))
    """
    checks.tensor(x)
    return picked(_mode, x, dim, keepdim)


@composite
def _mode(x: Tensor, *, dim: int) -> tuple[Tensor, Tensor]:
    values, order = ops.sort(ops.stop_gradient(x), dim)
    positions = positions_along(x, dim)
    starts, _ = ops.cummax(ops.where(starts_of_runs(values, dim), positions, 0), dim)
    index = ops.gather(order, dim, ops.argmax(ops.sub(positions, starts), dim, keepdim=True))
    return ops.gather(x, dim, index), index


def _quantile_reference(skip_nan: bool) -> Function:
    def of_row(row: Array, q: float, interpolation: str) -> Any:
        numbers = np.sort(row[~np.isnan(row)])
        if numbers.size < (1 if skip_nan else row.size):
            return np.nan
        roundings: dict[str, Function] = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}
        rank = roundings.get(interpolation, np.positive)(q * (numbers.size - 1))
        if rank % 1 == 0:
            return numbers[int(rank)]
        share = 0.5 if interpolation == "midpoint" else rank % 1
        return numbers[int(rank)] * (1 - share) + numbers[int(rank) + 1] * share

    def reference(
        x: Array, q: Any, dim: Any = None, keepdim: bool = False, interpolation: str = "linear"
    ) -> Array:
        axis = dim if x.ndim else None
        rows = x.reshape(1, -1) if axis is None else np.moveaxis(x, axis, -1)
        found = [
            of_row(row, share, interpolation)
            for share in np.clip(np.ravel(q), 0, 1)
            for row in rows.reshape(-1, rows.shape[-1])
        ]
        shape = np.shape(q) + np.sum(x, axis, keepdims=keepdim).shape
        return np.array(found, x.dtype).reshape(shape)

    return reference


def _quantile_type(x: TensorType, q: Any, dim: Any, keepdim: bool, **_: Any) -> TensorType:
    leading = q.shape if isinstance(q, TensorType) else ()
    return x.with_shape((*leading, *reduction(x, dim, keepdim).shape))


@op(_quantile_reference(skip_nan=False), result=_quantile_type, aliases="none")
def quantile(
    x: Tensor,
    /,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Interpolation = "linear",
) -> Tensor:
    """The value at the share `q` of the way through the sorted axis `dim`, or through all values.

    `q` is a number or a tensor. If it has an axis, that comes first in the result. NaN wins.

    >>> tc.quantile(tc.asarray([0.0, 10.0, 20.0]), tc.asarray([0.25, 1.0]))
    array([ 5., 20.], dtype=float32)
    """
    return _quantiles(x, q, dim, keepdim, interpolation, skip_nan=False)


@op(_quantile_reference(skip_nan=True), result=_quantile_type, aliases="none")
def nanquantile(
    x: Tensor,
    /,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Interpolation = "linear",
) -> Tensor:
    """The `quantile` of the values that are not NaN, or NaN if there are none.

    >>> tc.nanquantile(tc.asarray([0.0, np.nan, 20.0]), 0.5)
    array(10., dtype=float32)
    """
    return _quantiles(x, q, dim, keepdim, interpolation, skip_nan=True)


def _quantiles(
    x: Tensor, q: Operand, dim: int | None, keepdim: bool, method: Interpolation, *, skip_nan: bool
) -> Tensor:
    checks.floats(input=x)
    q = _checked_shares(q, x)
    method = checks.choice(method, "interpolation", get_args(Interpolation))
    dim = None if dim is None else checks.integer(dim, "dim")
    refuse_empty(x, dim)
    dims = reduced_axes(dim, len(x.shape))
    others = [size for axis, size in enumerate(x.shape) if axis not in dims]
    shape = (*q.shape, *(kept_shape(x, dims) if checks.flag(keepdim, "keepdim") else others))
    checks.allocatable(shape, x)
    rows = move_axis(x, dims[0], -1) if len(dims) == 1 else ops.flatten(x)
    found = _quantile(rows, ops.flatten(q), method=method, skip_nan=skip_nan)
    return ops.reshape(move_axis(found, -1, 0), shape)


def _checked_shares(q: Operand, x: Tensor) -> Tensor:
    if checks.is_number(q):
        if not 0 <= (share := checks.number(q, "q")) <= 1:
            raise ArgumentError(f"q must be from 0 to 1; got {share}")
        return ops.full((), share, dtype=dtype_of(x), like=x)
    checks.tensor(q, "q")
    checks.floats(input=x, q=q)
    if len(q.shape) > 1:
        raise ArgumentError(f"q must have at most one axis; got shape {tuple(q.shape)}")
    return refused_where(ops.ne(ops.clamp(q, 0, 1), q), q, "each entry of q must be from 0 to 1")


@composite
def _quantile(x: Tensor, q: Tensor, *, method: Interpolation, skip_nan: bool) -> Tensor:
    """Replaces the last axis of `x` by the one axis of `q`."""
    is_number, (ordered, _) = ops.eq(x, x), ops.sort(x)
    last = ops.clamp(ops.sub(ops.sum(is_number, -1, keepdim=True), 1), 0)
    ranks = ops.mul(q, last)

    def at(rounding: Function) -> Tensor:
        # On an axis too long for floats to count, a rank can round up past the end.
        return ops.gather(ordered, -1, ops.minimum(cast(rounding(ranks), "int64"), last))

    if method in ("linear", "midpoint"):
        share = ops.sub(ranks, ops.floor(ranks))
        if method == "midpoint":
            share = ops.mul(ops.ceil(share), 0.5)
        found = _between(at(ops.floor), at(ops.ceil), share)
    else:
        found = at({"lower": ops.floor, "higher": ops.ceil, "nearest": ops.round}[method])
    return found if skip_nan else ops.where(ops.all(is_number, -1, keepdim=True), found, math.nan)


def _between(low: Tensor, high: Tensor, share: Tensor) -> Tensor:
    """The usual form is exact between equal values, but fails where their gap is not finite."""
    gap = ops.sub(high, low)
    weighted = ops.add(ops.mul(low, ops.sub(1, share)), ops.mul(high, share))
    unusual = ops.where(ops.eq(share, 0), low, weighted)
    return ops.where(ops.lt(gap, math.inf), ops.add(low, ops.mul(gap, share)), unusual)
