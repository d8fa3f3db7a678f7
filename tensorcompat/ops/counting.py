"""Counting equal values, and repeating values by counts. Values decide the shapes here."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.bounds import refused_where, require_integers
from tensorcompat.ops.keys import true_positions
from tensorcompat.ops.movement import narrow, resized, take
from tensorcompat.ops.operands import Operand, cast, dtype_of
from tensorcompat.ops.ordering import starts_of_runs

__all__ = ["bincount", "repeat_interleave", "unique", "unique_consecutive"]


def _read(number: Tensor) -> int:
    return int(backend_for(number).to_numpy([number])[0])


def _bincount_reference(x: Array, weights: Any = None, minlength: int = 0) -> Array:
    added = np.ones_like(x) if weights is None else weights
    sums = np.zeros(max(x.max(initial=-1) + 1, minlength), added.dtype)
    np.add.at(sums, x, added)
    return sums


def _bincount_type(weights: TensorType | None, **_: Any) -> TensorType:
    return TensorType("int64" if weights is None else weights.dtype, (None,))


@op(_bincount_reference, result=_bincount_type, aliases="none", sized_by=["minlength"])
def bincount(x: Tensor, /, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2 and so on occurs in the 1-d `x`, or the sum of its `weights`.

    The largest value decides the length of the result, and is read during the call.

    >>> tc.bincount(tc.asarray([0, 3, 3]))
    array([1, 0, 0, 2])
    """
    require_integers(x, "input")
    if len(x.shape) != 1:
        raise ArgumentError(f"input must have one axis; got shape {tuple(x.shape)}")
    if weights is not None:
        checks.tensors(input=x, weights=weights)
        checks.floats(weights=weights)
        checks.shape_of(weights, "weights", tuple(x.shape))
    length, x = checks.integer(minlength, "minlength", minimum=0), cast(x, "int64")
    if x.shape[0] > 0:
        x = refused_where(ops.lt(x, 0), x, "input must not be negative")
        last = ops.clamp(ops.amax(x), length - 1)
        length = _read(last) + 1
        complaint = f"a static graph must keep the {length} bins that it had when it was built"
        x = refused_where(ops.ne(last, length - 1), x, complaint)
    checks.allocatable((length,), x)
    return _count_bins(x, length=length) if weights is None else _sum_bins(x, weights, length)


def _sum_bins(bins: Tensor, weights: Tensor, length: int) -> Tensor:
    return ops.scatter_add(ops.zeros(length, dtype=dtype_of(weights), like=bins), 0, bins, weights)


@composite
def _count_bins(bins: Tensor, *, length: int) -> Tensor:
    return _sum_bins(bins, ops.ones_like(bins), length)


def _repeat_reference(x: Array, repeats: Any = None, dim: Any = None, **_: Any) -> Array:
    if repeats is None:
        return np.repeat(np.arange(x.size), x)
    return np.repeat(x, repeats, dim if x.ndim else None)


def _repeat_type(x: TensorType, repeats: Any, dim: Any, output_size: Any) -> TensorType:
    if dim is None or not x.ndim:
        x, dim = x.with_shape((math.prod(x.shape),)), 0
    is_number = repeats is not None and not isinstance(repeats, TensorType)
    return x.resized(dim, x.shape[dim] * repeats if is_number else output_size)


@op(_repeat_reference, result=_repeat_type, aliases="first", sized_by=["repeats", "output_size"])
def repeat_interleave(
    x: Tensor,
    /,
    repeats: Operand = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each entry of the axis `dim`, or of the flattened `x`, `repeats` times in a row.

    A tensor gives a count for each entry. Their sum is read during the call, unless `output_size`
    tells it. Without `repeats`, `x` holds the counts, and its positions are repeated.

    >>> tc.repeat_interleave(tc.asarray([7, 8, 9]), tc.asarray([2, 0, 1]))
    array([7, 7, 9])
    """
    checks.tensor(x)
    total = None if output_size is None else checks.integer(output_size, "output_size", minimum=0)
    axis = 0 if dim is None else checks.axis(dim, len(x.shape))
    if repeats is None:
        require_integers(x, "without repeats, input")
        if len(x.shape) != 1:
            raise ArgumentError(f"without repeats, input must have one axis; got {tuple(x.shape)}")
        return cast(_positions(x, total), dtype_of(x))
    rows = ops.flatten(x) if dim is None or len(x.shape) == 0 else x
    size = rows.shape[axis]
    if checks.is_number(repeats):
        count = checks.integer(repeats, "repeats", minimum=0)
        if total is not None and total != size * count:
            raise ArgumentError(f"output_size must be {size * count}; got {total}")
        checks.allocatable(resized(rows.shape, axis, size, count), x)
        return _repeat_each(rows, dim=axis, count=count)
    require_integers(repeats, "repeats")
    checks.tensors(input=x, repeats=repeats)
    if len(repeats.shape) > 1 or not all(n == size or n == 1 for n in repeats.shape):
        raise ArgumentError(
            f"repeats must hold one count, or {size} of them; got shape {tuple(repeats.shape)}"
        )
    return ops.index_select(rows, axis, _positions(ops.broadcast_to(repeats, (size,)), total))


@composite
def _repeat_each(x: Tensor, *, dim: int, count: int) -> Tensor:
    size = x.shape[dim]
    copies = ops.broadcast_to(ops.unsqueeze(x, dim + 1), resized(x.shape, dim, size, count))
    return ops.reshape(copies, resized(x.shape, dim, size * count))


def _positions(counts: Tensor, total: int | None) -> Tensor:
    counts = cast(counts, "int64")
    counts = refused_where(ops.lt(counts, 0), counts, "repeats must not be negative")
    if total is None:
        total = max(_read(ops.sum(counts)), 0)
        complaint = f"repeats must not overflow, and in a static graph must keep their sum, {total}"
    else:
        complaint = "repeats must add up to output_size"
    checks.allocatable((total,), counts)
    # A sum that has overflowed can be smaller than one of its terms.
    differs = ops.logical_or(ops.ne(ops.sum(counts), total), ops.any(ops.gt(counts, total)))
    if counts.shape[0] == 0 and total > 0:
        raise ArgumentError(complaint)
    return _repeated_positions(refused_where(differs, counts, complaint), length=total)


@composite
def _repeated_positions(counts: Tensor, *, length: int) -> Tensor:
    if length == 0:
        # Unlike a new empty tensor, this one keeps a static graph checking the counts.
        return true_positions(ops.ne(counts, 0))
    ends = _count_bins(ops.cumsum(counts, 0), length=length + 1)
    return narrow(ops.cumsum(ends, 0), dim=0, start=0, length=length)


def _runs_reference(
    x: Array, order: Array, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    values: list[Any] = []
    inverse = np.zeros(x.size, np.int64)
    for position in order:
        if not values or x.flat[position] != values[-1]:
            values.append(x.flat[position])
        inverse[position] = len(values) - 1
    extras = [inverse.reshape(x.shape)] * return_inverse + [np.bincount(inverse)] * return_counts
    return (np.array(values, x.dtype), *extras) if extras else np.array(values, x.dtype)


def _runs_type(x: TensorType, return_inverse: bool, return_counts: bool, **_: Any) -> Any:
    values = x.with_shape((None,))
    extras = [x.with_dtype("int64")] * return_inverse + [values.with_dtype("int64")] * return_counts
    return [values, *extras] if extras else values


def _unique_reference(x: Array, sorted: bool = True, *flags: bool, **options: bool) -> Any:
    return _runs_reference(x, np.argsort(x, None, kind="stable"), *flags, **options)


@op(_unique_reference, result=_runs_type, aliases="none")
def unique(
    x: Tensor, /, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> Tensor | tuple[Tensor, ...]:
    """The different values of `x`, in order whatever `sorted` says. Each NaN differs from all.

    If asked, also each element's position among them, and how often each occurs. The first of
    equal values gets the gradient. Their number is read during the call.

    >>> tc.unique(tc.asarray([5, 1, 5]), return_counts=True)
    (array([1, 5]), array([1, 2]))
    """
    checks.flag(sorted, "sorted")
    return _asked_runs(x, return_inverse, return_counts, sorts=True)


@op(
    lambda x, *flags, **options: _runs_reference(x, np.arange(x.size), *flags, **options),
    result=_runs_type,
    aliases="none",
)
def unique_consecutive(
    x: Tensor, /, return_inverse: bool = False, return_counts: bool = False
) -> Tensor | tuple[Tensor, ...]:
    """Like `unique`, but it does not sort, and so merges only equal neighbours.

    >>> tc.unique_consecutive(tc.asarray([5, 5, 1, 5]))
    array([5, 1, 5])
    """
    return _asked_runs(x, return_inverse, return_counts, sorts=False)


def _asked_runs(x: Tensor, inverse: bool, counts: bool, *, sorts: bool) -> Any:
    checks.tensor(x)
    inverse, counts = checks.flag(inverse, "return_inverse"), checks.flag(counts, "return_counts")
    values, runs, lengths = _runs(ops.flatten(x), sorts=sorts)
    extras = [ops.reshape(runs, tuple(x.shape))] * inverse + [lengths] * counts
    return (values, *extras) if extras else values


@composite
def _runs(x: Tensor, *, sorts: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The value of each run of equal ones, the run of each element, and the runs' lengths."""
    line, order = ops.sort(x) if sorts else (x, None)
    is_first = starts_of_runs(line, 0)
    starts = true_positions(is_first)
    # Reading through `starts` makes a static graph check that the number of runs stays.
    firsts = _count_bins(starts, length=x.shape[0])
    runs = ops.sub(ops.cumsum(firsts, 0), 1)
    lengths = _count_bins(runs, length=starts.shape[0])
    inverse = runs if order is None else _sum_bins(order, runs, x.shape[0])
    return take(line, starts, dim=0), inverse, lengths
