"""Ops that rank values. NaN ranks above everything, and equal values keep their order."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Function, Shape, Tensor
from tensorcompat.core.dispatch import find_backend, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel, composite, primitive
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.movement import narrow, resized
from tensorcompat.ops.operands import cast, dtype_of, refuse_bool
from tensorcompat.ops.reductions import mirrored, reduce, refuse_empty
from tensorcompat.ops.result_types import promoted_type, reduction

__all__ = ["argmax", "argmin", "argsort", "max", "min", "sort", "topk"]


class Ranked(NamedTuple):
    """Values, and their positions along the axis that they were taken from."""

    values: Tensor
    indices: Tensor


def positions_along(x: Tensor, dim: int) -> Tensor:
    """Each element's position along `dim`, in a shape that broadcasts to that of `x`."""
    size = x.shape[dim]
    return ops.reshape(ops.arange(size, like=x), resized((1,) * len(x.shape), dim, size))


def starts_of_runs(x: Tensor, dim: int) -> Tensor:
    """Whether each element is the first along `dim`, or differs from the one before it."""
    return ops.logical_or(ops.ne(x, ops.roll(x, 1, dim)), ops.eq(positions_along(x, dim), 0))


def _position(kernel: Kernel, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    refuse_bool(checks.tensor(x))
    dim = None if dim is None else checks.integer(dim, "dim")
    refuse_empty(x, dim)
    if dim is not None:
        return reduce(kernel, x, dim, keepdim)
    shape = (1,) * len(x.shape) if checks.flag(keepdim, "keepdim") else ()
    return ops.reshape(kernel(ops.flatten(x), dims=(0,)), shape)


def _position_type(x: TensorType, dim: Any, keepdim: bool) -> TensorType:
    return reduction(x, dim, keepdim, "int64")


@op(
    lambda x, dim=None, keepdim=False: np.argmax(x, dim if x.ndim else None, keepdims=keepdim),
    result=_position_type,
    aliases="none",
)
def argmax(x: Tensor, /, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first largest value, along `dim`.

    Without `dim`, positions count all values in row-major order.

    >>> tc.argmax(tc.asarray([1, 3, 3]))
    array(1)
    """
    return _position(_argmax, x, dim, keepdim)


@op(
    lambda x, dim=None, keepdim=False: np.argmin(x, dim if x.ndim else None, keepdims=keepdim),
    result=_position_type,
    aliases="none",
)
def argmin(x: Tensor, /, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first smallest value, along `dim`.

    Without `dim`, positions count all values in row-major order.

    >>> tc.argmin(tc.asarray([3, 1, 1]))
    array(1)
    """
    return _position(_argmin, x, dim, keepdim)


def _first_largest(x: Tensor, *, dims: Shape) -> Tensor:
    (dim,), x = dims, ops.stop_gradient(x)
    size = x.shape[dim]
    hits = ops.eq(x, ops.amax(x, dim, keepdim=True))
    if dtypes.is_float(dtype_of(x)):
        hits = ops.logical_or(hits, ops.isnan(x))
    return ops.amin(ops.where(hits, positions_along(x, dim), size - 1), dim, keepdim=True)


# Both reduce exactly one axis.
_argmax = Kernel("argmax", _first_largest, dtype="int64")
_argmin = Kernel("argmin", lambda x, dims: _argmax(mirrored(x), dims=dims), dtype="int64")


def _sort_reference(
    x: Array, dim: int = -1, descending: bool = False, stable: bool = False
) -> tuple[Array, Array]:
    rows = np.atleast_1d(x)
    ranks = np.searchsorted(np.sort(rows, None), rows)
    order = np.argsort(-ranks if descending else ranks, dim, kind="stable")
    return np.take_along_axis(rows, order, dim).reshape(x.shape), order.reshape(x.shape)


def ranked(kernel: Kernel, x: Tensor, **params: Any) -> Ranked:
    """Runs a kernel that gets at least one axis and no bools, and gives values and indices."""
    if len(x.shape) == 0:
        return Ranked(x, ops.zeros((), dtype="int64", like=x))
    if dtype_of(x) != "bool":
        return Ranked(*kernel(x, **params))
    values, indices = kernel(cast(x, "int32"), **params)
    return Ranked(cast(values, "bool"), indices)


def ranked_type(x: TensorType, **_: Any) -> list[TensorType]:
    return [x, x.with_dtype("int64")]


@op(_sort_reference, result=ranked_type, aliases="first")
def sort(x: Tensor, /, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Ranked:
    """The `values` in order along `dim`, and their `indices`. NaN counts as the largest value.

    Equal values keep their order, whatever `stable` says.

    >>> tc.sort(tc.asarray([3, 1, 3]), descending=True).indices
    array([0, 2, 1])
    """
    checks.tensor(x)
    checks.flag(stable, "stable")
    dim = checks.axis(dim, len(x.shape))
    return ranked(_sort, x, dim=dim, descending=checks.flag(descending, "descending"))


# argsort(x, dim=, descending=): the int64 indices of `sort`. `x` is not bool.
_argsort = primitive("argsort", dtype="int64")


@composite
def _sort(x: Tensor, *, dim: int, descending: bool) -> tuple[Tensor, Tensor]:
    order = _argsort(x, dim=dim, descending=descending)
    return ops.gather(x, dim, order), order


@op(
    lambda x, *args, **options: _sort_reference(x, *args, **options)[1],
    result=lambda x, **_: x.with_dtype("int64"),
    aliases="none",
)
def argsort(
    x: Tensor, /, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The `indices` that `sort` gives.

    >>> tc.argsort(tc.asarray([3, 1, 2]))
    array([1, 2, 0])
    """
    return ops.sort(ops.stop_gradient(x), dim, descending, stable=stable)[1]


def _topk_reference(
    x: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Array, ...]:
    ordered = _sort_reference(x, dim, largest)
    return tuple(np.take(part, np.arange(k), dim) for part in ordered) if x.ndim else ordered


def _topk_type(x: TensorType, k: Any, dim: int, **_: Any) -> list[TensorType]:
    return ranked_type(x.resized(dim, k))


@op(_topk_reference, result=_topk_type, aliases="first")
def topk(x: Tensor, /, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Ranked:
    """The `k` largest or smallest `values` along `dim`, and their `indices`.

    They are the first `k` that `sort` gives, and so in order whatever `sorted` says.

    >>> tc.topk(tc.asarray([1, 5, 3, 5]), 3).indices
    array([1, 3, 2])
    """
    checks.tensor(x)
    checks.flag(sorted, "sorted")
    dim = checks.axis(dim, len(x.shape))
    least, most = (0, x.shape[dim]) if len(x.shape) > 0 else (1, 1)
    if not least <= (k := checks.integer(k, "k")) <= most:
        raise ArgumentError(f"k must be from {least} to {most}; got {k}")
    return ranked(_topk, x, k=k, dim=dim, largest=checks.flag(largest, "largest"))


@composite
def _topk(x: Tensor, *, k: int, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    order = narrow(_argsort(x, dim=dim, descending=largest), dim=dim, start=0, length=k)
    return ops.gather(x, dim, order), order


def picked(kernel: Kernel, x: Tensor, dim: int, keepdim: bool, **params: Any) -> Ranked:
    """Like `ranked`, for a kernel that picks one entry of the axis `dim`, and keeps that axis."""
    dim, keepdim = checks.axis(dim, len(x.shape)), checks.flag(keepdim, "keepdim")
    refuse_empty(x, dim)
    values, indices = ranked(kernel, x, dim=dim, **params)
    if keepdim or len(x.shape) == 0:
        return Ranked(values, indices)
    return Ranked(ops.squeeze(values, dim), ops.squeeze(indices, dim))


def picked_type(x: TensorType, dim: Any, keepdim: bool, **_: Any) -> TensorType | list[TensorType]:
    values = reduction(x, dim, keepdim)
    return values if dim is None else ranked_type(values)


def numpy_picked(position: Function, x: Array, dim: int | None, keepdim: bool) -> Any:
    """For references: the entry at `position(row)` of each row, and with `dim` that position."""
    axis = dim if x.ndim else None
    rows = x.reshape(1, -1) if axis is None else np.moveaxis(x, axis, -1)
    rows, shape = rows.reshape(-1, rows.shape[-1]), np.any(x, axis, keepdims=keepdim).shape
    indices = np.array([position(row) for row in rows], np.int64)
    values = rows[np.arange(len(rows)), indices].reshape(shape)
    return values if dim is None else (values, indices.reshape(shape))


def _extreme_reference(position: Function, of_two: Function) -> Function:
    def reference(x: Array, dim: Any = None, keepdim: bool = False) -> Any:
        is_pair = isinstance(dim, np.ndarray)
        return of_two(x, dim) if is_pair else numpy_picked(position, x, dim, keepdim)

    return reference


def _extreme_type(x: TensorType, dim: Any, keepdim: bool) -> TensorType | list[TensorType]:
    return promoted_type(x, dim) if isinstance(dim, TensorType) else picked_type(x, dim, keepdim)


@op(_extreme_reference(np.argmax, np.maximum), result=_extreme_type, aliases="first")
def max(x: Tensor, /, dim: int | Tensor | None = None, keepdim: bool = False) -> Tensor | Ranked:
    """The largest `values` along `dim`, and their `indices`. The first of them gets the gradient.

    Without `dim` it is `amax`, and with a tensor in its place `maximum`. NaN wins.

    >>> tc.max(tc.asarray([[1, 4], [3, 2]]), dim=0)
    Ranked(values=array([3, 4]), indices=array([1, 0]))
    """
    return _extreme(x, dim, keepdim, largest=True)


@op(_extreme_reference(np.argmin, np.minimum), result=_extreme_type, aliases="first")
def min(x: Tensor, /, dim: int | Tensor | None = None, keepdim: bool = False) -> Tensor | Ranked:
    """The smallest `values` along `dim`, and their `indices`. The first of them gets the gradient.

    Without `dim` it is `amin`, and with a tensor in its place `minimum`. NaN wins.

    >>> tc.min(tc.asarray([[1, 4], [3, 2]]))
    array(1)
    """
    return _extreme(x, dim, keepdim, largest=False)


def _extreme(x: Tensor, dim: Any, keepdim: bool, *, largest: bool) -> Tensor | Ranked:
    checks.tensor(x)
    if dim is None:
        return (ops.amax if largest else ops.amin)(x, keepdim=keepdim)
    if checks.is_number(dim) or find_backend(dim) is None:
        return picked(_first_extreme, x, dim, keepdim, largest=largest)
    if checks.flag(keepdim, "keepdim"):
        raise ArgumentError("keepdim must be False for two tensors")
    return (ops.maximum if largest else ops.minimum)(x, dim)


@composite
def _first_extreme(x: Tensor, *, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    index = (ops.argmax if largest else ops.argmin)(x, dim, keepdim=True)
    return ops.gather(x, dim, index), index
