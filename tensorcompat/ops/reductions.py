"""Reductions along axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.dtypes import DType
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel, composite, primitive
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.movement import narrow, pad_zeros
from tensorcompat.ops.operands import cast, dtype_of, refuse_bool
from tensorcompat.ops.result_types import like_input, reduction, summed_dtype

__all__ = ["all", "amax", "amin", "any", "cumsum", "mean", "prod", "sum"]

Dims: TypeAlias = int | Sequence[int] | None

_BLOCK = 256


def reduced_axes(dim: Dims, rank: int) -> Shape:
    """The sorted axes that `dim` names. None and an empty sequence name them all."""
    named = () if dim is None else checks.axes(dim, rank)
    return tuple(sorted(named)) if named and rank else tuple(range(rank))


def kept_shape(x: Tensor, dims: Shape) -> Shape:
    return tuple(1 if dim in dims else size for dim, size in enumerate(x.shape))


def count_along(x: Tensor, dims: Shape) -> int:
    """How many elements each result of a reduction is made from."""
    return math.prod([x.shape[dim] for dim in dims])


def reduce(kernel: Kernel, x: Tensor, dim: Dims, keepdim: bool, **params: Any) -> Tensor:
    """Runs a reduction kernel. It gets at least one axis, sorted, and keeps each with size 1."""
    dims = reduced_axes(dim, len(x.shape))
    keepdim = checks.flag(keepdim, "keepdim")
    if not dims:
        return ops.reshape(kernel(ops.reshape(x, (1,)), dims=(0,), **params), ())
    if count_along(x, dims) == 0:
        checks.allocatable(kept_shape(x, dims), x)
    result = kernel(x, dims=dims, **params)
    if keepdim:
        return result
    return ops.reshape(result, [size for axis, size in enumerate(x.shape) if axis not in dims])


def refuse_empty(x: Tensor, dim: Dims) -> None:
    """For a reduction that has no value over nothing."""
    if count_along(x, reduced_axes(dim, len(x.shape))) == 0:
        raise ArgumentError(
            f"no reduced axis may be empty; got shape {tuple(x.shape)} and dim "
            f"{checks.describe(dim)}"
        )


def accumulator(x: Tensor, dtype: DType | None) -> Tensor:
    """Checks `x`, and casts it to `dtype`, which for integers and bools is int64 by default."""
    own_dtype = checks.tensor(x)
    if dtype is None:
        return x if dtypes.is_float(own_dtype) else cast(x, "int64")
    return ops.astype(x, dtype)


def numpy_axes(x: Array, dim: Any) -> Any:
    """For references: `dim` as NumPy's `axis`."""
    if dim is None or x.ndim == 0 or np.size(dim) == 0:
        return None
    return tuple(np.atleast_1d(dim).tolist())


def numpy_accumulator(x: Array, dtype: Any) -> Array:
    """For references: what `accumulator` does."""
    kind = np.dtype(dtype or (x.dtype if x.dtype.kind == "f" else "int64")).kind
    floats = np.result_type(x.dtype, np.float64)
    return x.astype({"b": np.dtype(bool), "i": np.dtype(np.int64), "f": floats}[kind])


def _sum_reference(x: Array, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    x = numpy_accumulator(x, dtype)
    return np.sum(x, numpy_axes(x, dim), dtype=x.dtype, keepdims=keepdim)


def _sum_type(x: TensorType, **options: Any) -> TensorType:
    return reduction(x.with_dtype(summed_dtype(x.dtype)), **options)


@op(_sum_reference, result=_sum_type, aliases="none")
def sum(
    x: Tensor, /, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum over the axes `dim`, or over all. Integers and bools give int64.

    >>> tc.sum(tc.asarray([[1, 2], [3, 4]]), dim=0)
    array([4, 6])
    """
    x = accumulator(x, dtype)
    if dtype_of(x) == "bool":
        return ops.astype(sum(x, dim, keepdim), "bool")
    return reduce(_sum, x, dim, keepdim)


_sum = primitive(
    "sum", lambda g, out, x, dims: ops.broadcast_to(g, tuple(x.shape)), shape=kept_shape
)


@composite
def _sum_to(x: Tensor, *, shape: Shape) -> Tensor:
    """Undoes a broadcast from `shape`."""
    padded = (1,) * (len(x.shape) - len(shape)) + shape
    dims = tuple(dim for dim, size in enumerate(x.shape) if size != padded[dim])
    return ops.reshape(_sum(x, dims=dims) if dims else x, shape)


def _mean_reference(x: Array, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    axes = numpy_axes(x, dim)
    return np.sum(1.0 * x, axes, keepdims=keepdim) / np.sum(
        np.ones(x.shape), axes, keepdims=keepdim
    )


@op(_mean_reference, result=reduction, aliases="none")
def mean(
    x: Tensor, /, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean over the axes `dim`, or over all. `x`, or else `dtype`, must be a float.

    >>> tc.mean(tc.asarray([[1.0, 2.0], [3.0, 4.0]]), dim=-1)
    array([1.5, 3.5], dtype=float32)
    """
    if dtype is not None:
        x = ops.astype(x, dtype)
    checks.floats(input=x)
    return reduce(_mean, x, dim, keepdim)


@composite
def _mean(x: Tensor, *, dims: Shape) -> Tensor:
    return ops.div(_sum(x, dims=dims), count_along(x, dims))


def _prod_reference(x: Array, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    x = numpy_accumulator(x, dtype)
    return np.prod(x, numpy_axes(x, dim), dtype=x.dtype, keepdims=keepdim)


@op(_prod_reference, result=_sum_type, aliases="none")
def prod(
    x: Tensor, /, dim: int | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The product along the axis `dim`, or of all values. Integers and bools give int64.

    The order of the factors is not defined. That shows if only some partial products overflow or
    underflow. Nor is the overflow of integers.

    >>> tc.prod(tc.asarray([[1, 2], [3, 4]]), dim=0)
    array([3, 8])
    """
    x = accumulator(x, dtype)
    dim = None if dim is None else checks.integer(dim, "dim")
    return reduce(_all if dtype_of(x) == "bool" else _prod, x, dim, keepdim)


@composite
def _prod(x: Tensor, *, dims: Shape) -> Tensor:
    """Multiplies halves. Nothing is divided, so zeros leave every derivative right."""
    if count_along(x, dims) == 0:
        return ops.add(_sum(x, dims=dims), 1)
    if count_along(x, dims) == 1:
        return ops.mul(x, 1)  # A tensor of its own.
    shape = kept_shape(x, dims)
    x, dim = (x, dims[0]) if len(dims) == 1 else (ops.flatten(x), 0)
    odd_ones = []
    while (size := x.shape[dim]) > 1:
        half = size // 2
        if size % 2:
            odd_ones.append(narrow(x, dim=dim, start=size - 1, length=1))
        x = ops.mul(*(narrow(x, dim=dim, start=start, length=half) for start in (0, half)))
    return ops.reshape(functools.reduce(ops.mul, odd_ones, x), shape)


def _cumsum_reference(x: Array, dim: int, dtype: Any = None) -> Any:
    x = numpy_accumulator(x, dtype)
    return np.cumsum(np.atleast_1d(x), dim, dtype=x.dtype).reshape(x.shape)


def running_type(x: TensorType, dtype: Any, **_: Any) -> TensorType:
    return like_input(x.with_dtype(summed_dtype(x.dtype)), dtype)


@op(_cumsum_reference, result=running_type, aliases="first")
def cumsum(x: Tensor, /, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running sums along `dim`. Integers and bools give int64.

    >>> tc.cumsum(tc.asarray([1, 2, 3]), dim=0)
    array([1, 3, 6])
    """
    x = accumulator(x, dtype)
    refuse_bool(dtype_of(x))
    dim = checks.axis(dim, len(x.shape))
    return _running_sums(x, dim) if len(x.shape) > 0 else x


def _running_sums(x: Tensor, dim: int) -> Tensor:
    """No backend has a wider type for float64 to run in, so a long axis is summed in blocks."""
    size = x.shape[dim]
    if dtype_of(x) != "float64" or backend_for(x).is_compiling() or size <= _BLOCK:
        return _cumsum(x, dim=dim)
    count, before, after = -(-size // _BLOCK), x.shape[:dim], x.shape[dim + 1 :]
    padded = pad_zeros(x, dim=dim, before=0, after=count * _BLOCK - size)
    within = _cumsum(ops.reshape(padded, (*before, count, _BLOCK, *after)), dim=dim + 1)
    ends = _running_sums(narrow(within, dim=dim + 1, start=_BLOCK - 1, length=1), dim)
    starts = pad_zeros(narrow(ends, dim=dim, start=0, length=count - 1), dim=dim, before=1, after=0)
    sums = ops.reshape(ops.add(within, starts), tuple(padded.shape))
    return narrow(sums, dim=dim, start=0, length=size)


def _cumsum_vjp(g: Tensor, out: Tensor, x: Tensor, dim: int) -> Tensor:
    return ops.flip(_cumsum(ops.flip(g, (dim,)), dim=dim), (dim,))


_cumsum: Kernel = primitive("cumsum", _cumsum_vjp)


@op(
    lambda x, dim=None, keepdim=False: np.max(x, numpy_axes(x, dim), keepdims=keepdim),
    result=reduction,
    aliases="none",
)
def amax(x: Tensor, /, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest value over the axes `dim`, or over all. NaN wins, and ties share the gradient.

    >>> tc.amax(tc.asarray([[1, 4], [3, 2]]), dim=0)
    array([3, 4])
    """
    dtype = checks.tensor(x)
    refuse_empty(x, dim)
    return reduce(_any if dtype == "bool" else _amax, x, dim, keepdim)


def _extreme_vjp(g: Tensor, out: Tensor, x: Tensor, dims: Shape) -> Tensor:
    hits = cast(ops.eq(x, out), dtype_of(x))
    return ops.mul(ops.div(g, _sum(hits, dims=dims)), hits)


# amax(x, dims=): `x` is not bool, and no axis in `dims` is empty.
_amax = primitive("amax", _extreme_vjp, shape=kept_shape, rounds=False)


@op(
    lambda x, dim=None, keepdim=False: np.min(x, numpy_axes(x, dim), keepdims=keepdim),
    result=reduction,
    aliases="none",
)
def amin(x: Tensor, /, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest value over the axes `dim`, or over all. NaN wins, and ties share the gradient.

    >>> tc.amin(tc.asarray([[1, 4], [3, 2]]), dim=0)
    array([1, 2])
    """
    dtype = checks.tensor(x)
    refuse_empty(x, dim)
    return reduce(_all if dtype == "bool" else _amin, x, dim, keepdim)


def mirrored(x: Tensor) -> Tensor:
    """Numbers in the opposite order. Negating the lowest integer would overflow."""
    return ops.neg(x) if dtypes.is_float(dtype_of(x)) else ops.sub(-1, x)


@composite
def _amin(x: Tensor, *, dims: Shape) -> Tensor:
    return mirrored(_amax(mirrored(x), dims=dims))


def _truth_axes(x: Array, dim: Any) -> Any:
    return () if dim is not None and np.size(dim) == 0 else numpy_axes(x, dim)


def _reduce_truth(kernel: Kernel, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    checks.tensor(x)
    truth = cast(x, "bool")
    if dim is not None and not checks.integers(dim, "dim"):
        checks.flag(keepdim, "keepdim")
        return ops.logical_or(truth, truth)  # A tensor of its own.
    return reduce(kernel, truth, dim, keepdim)


def _truth_type(x: TensorType, dim: Any, keepdim: bool) -> TensorType:
    return (x if dim in ((), []) else reduction(x, dim, keepdim)).with_dtype("bool")


@op(
    lambda x, dim=None, keepdim=False: np.any(x, _truth_axes(x, dim), keepdims=keepdim),
    result=_truth_type,
    aliases="none",
)
def any(x: Tensor, /, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether any value over the axes `dim`, or over all, is not zero. `dim=()` names no axis.

    >>> tc.any(tc.asarray([[0, 2], [0, 0]]), dim=1)
    array([ True, False])
    """
    return _reduce_truth(_any, x, dim, keepdim)


@op(
    lambda x, dim=None, keepdim=False: np.all(x, _truth_axes(x, dim), keepdims=keepdim),
    result=_truth_type,
    aliases="none",
)
def all(x: Tensor, /, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether no value over the axes `dim`, or over all, is zero. `dim=()` names no axis.

    >>> tc.all(tc.asarray([[1, 2], [1, 0]]), dim=1)
    array([ True, False])
    """
    return _reduce_truth(_all, x, dim, keepdim)


# Both count in floats, since nnabla refuses an integer from 2**24 up.
@composite
def _any(x: Tensor, *, dims: Shape) -> Tensor:
    return ops.ne(_sum(cast(x, "float32"), dims=dims), 0)


@composite
def _all(x: Tensor, *, dims: Shape) -> Tensor:
    return ops.eq(_sum(ops.sub(1, cast(x, "float32")), dims=dims), 0)
