"""Ops that rank values. NaN ranks above everything, and equal values keep their order."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel, composite, primitive
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.movement import narrow, resized
from tensorcompat.ops.operands import cast, dtype_of, refuse_bool
from tensorcompat.ops.reductions import mirrored, reduce, refuse_empty
from tensorcompat.ops.result_types import reduction

__all__ = ["argmax", "argmin", "sort", "topk"]


class Ranked(NamedTuple):
    """Values, and their positions along the axis that they were taken from."""

    values: Tensor
    indices: Tensor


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
    positions = ops.reshape(ops.arange(size, like=x), resized((1,) * len(x.shape), dim, size))
    return ops.amin(ops.where(hits, positions, size - 1), dim, keepdim=True)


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


def _ranked(kernel: Kernel, x: Tensor, **params: Any) -> Ranked:
    """Runs a kernel that gets at least one axis and no bools, and gives values and indices."""
    if len(x.shape) == 0:
        return Ranked(x, ops.zeros((), dtype="int64", like=x))
    if dtype_of(x) != "bool":
        return Ranked(*kernel(x, **params))
    values, indices = kernel(cast(x, "int32"), **params)
    return Ranked(cast(values, "bool"), indices)


def _sort_type(x: TensorType, **_: Any) -> list[TensorType]:
    return [x, x.with_dtype("int64")]


@op(_sort_reference, result=_sort_type, aliases="first")
def sort(x: Tensor, /, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Ranked:
    """The `values` in order along `dim`, and their `indices`. NaN counts as the largest value.

    Equal values keep their order, whatever `stable` says.

    >>> tc.sort(tc.asarray([3, 1, 3]), descending=True).indices
    array([0, 2, 1])
    """
    checks.tensor(x)
    checks.flag(stable, "stable")
    dim = checks.axis(dim, len(x.shape))
    return _ranked(_sort, x, dim=dim, descending=checks.flag(descending, "descending"))


# argsort(x, dim=, descending=): the int64 indices of `sort`. `x` is not bool.
_argsort = primitive("argsort", dtype="int64")


@composite
def _sort(x: Tensor, *, dim: int, descending: bool) -> tuple[Tensor, Tensor]:
    order = _argsort(x, dim=dim, descending=descending)
    return ops.gather(x, dim, order), order


def _topk_reference(
    x: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Array, ...]:
    ranked = _sort_reference(x, dim, largest)
    return tuple(np.take(part, np.arange(k), dim) for part in ranked) if x.ndim else ranked


def _topk_type(x: TensorType, k: Any, dim: int, **_: Any) -> list[TensorType]:
    return _sort_type(x.resized(dim, k))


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
    return _ranked(_topk, x, k=k, dim=dim, largest=checks.flag(largest, "largest"))


@composite
def _topk(x: Tensor, *, k: int, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    order = narrow(_argsort(x, dim=dim, descending=largest), dim=dim, start=0, length=k)
    return ops.gather(x, dim, order), order
