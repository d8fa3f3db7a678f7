"""Reductions along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorcompat import checks, dtypes, ops
from tensorcompat.backend import Array, Shape, Tensor
from tensorcompat.dispatch import op
from tensorcompat.kernel import Kernel, composite, primitive

__all__ = ["mean", "sum"]

Dims: TypeAlias = int | Sequence[int] | None


def reduced_axes(dim: Dims, rank: int) -> Shape:
    """The sorted axes that `dim` names. None and an empty sequence name them all."""
    named = () if dim is None else checks.axes(dim, rank)
    return tuple(sorted(named)) if named and rank else tuple(range(rank))


def kept_shape(x: Tensor, dims: Shape) -> Shape:
    return tuple(1 if dim in dims else size for dim, size in enumerate(x.shape))


def reduce(kernel: Kernel, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    """Runs a reduction kernel. It gets at least one axis, sorted, and keeps each with size 1."""
    dims = reduced_axes(dim, len(x.shape))
    keepdim = checks.flag(keepdim, "keepdim")
    if not dims:
        return ops.reshape(kernel(ops.reshape(x, (1,)), dims=(0,)), ())
    result = kernel(x, dims=dims)
    if keepdim:
        return result
    return ops.reshape(result, [size for axis, size in enumerate(x.shape) if axis not in dims])


def numpy_axes(x: Array, dim: Any) -> Any:
    """For references: `dim` as NumPy's `axis`."""
    if dim is None or x.ndim == 0 or np.size(dim) == 0:
        return None
    return tuple(np.atleast_1d(dim).tolist())


def _sum_reference(x: Array, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    kind = np.dtype(dtype or (x.dtype if x.dtype.kind == "f" else "int64")).kind
    wide = {"b": np.bool_, "i": np.int64, "f": np.float64}[kind]
    return np.sum(x.astype(wide), numpy_axes(x, dim), dtype=wide, keepdims=keepdim)


@op(_sum_reference)
def sum(x: Tensor, /, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The sum over the axes `dim`, or over all. Integers and bools give int64.

    >>> tc.sum(tc.asarray([[1, 2], [3, 4]]), dim=0)
    array([4, 6])
    """
    own_dtype = checks.tensor(x)
    if dtype is None:
        dtype = own_dtype if dtypes.is_float(own_dtype) else "int64"
    x = ops.astype(x, dtype)
    if dtypes.parse(dtype) == "bool":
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


@op(_mean_reference)
def mean(x: Tensor, /, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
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
    return ops.div(_sum(x, dims=dims), math.prod(x.shape[dim] for dim in dims))
