"""Writing and reducing at the positions that a tensor names."""

from __future__ import annotations

import math
from typing import Any, Literal, get_args

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.bounds import refused_where, require_integers
from tensorcompat.ops.gathering import numpy_places, scatter_with
from tensorcompat.ops.operands import Operand, cast, dtype_of, refuse_bool
from tensorcompat.ops.ordering import positions_along
from tensorcompat.ops.reductions import mirrored
from tensorcompat.ops.result_types import broadcast_shape, like_input
from tensorcompat.ops.scans import State, scan
from tensorcompat.ops.surrogates import zeros_with_gradient

__all__ = ["masked_scatter", "scatter", "scatter_reduce"]

Reduce = Literal["sum", "prod", "mean", "amax", "amin"]


def _scatter_reference(x: Array, dim: int, index: Array, src: Any, **_: Any) -> Array:
    out, index = np.atleast_1d(x).copy(), np.atleast_1d(index)
    values = np.atleast_1d(src) if np.ndim(src) else np.full(index.shape, src)
    for entry in np.ndindex(index.shape):
        place = list(entry)
        place[dim] = index[entry]
        out[tuple(place)] = values[entry]
    return out.reshape(x.shape)


@op(_scatter_reference, result=like_input)
def scatter(
    x: Tensor, /, dim: int, index: Tensor, src: Operand, *, torch_gradient: bool = False
) -> Tensor:
    """`x` with the entries of `src`, or that number, at the places that `gather` would read.

    Of the values for one place, the last stays and gets the gradient. With `torch_gradient` each
    of them gets it, as in PyTorch.

    >>> tc.scatter(tc.asarray([0, 0, 0]), 0, tc.asarray([2, 0, 2]), tc.asarray([1, 2, 3]))
    array([2, 0, 3])
    """
    torch_gradient = checks.flag(torch_gradient, "torch_gradient")
    if not checks.is_number(src):
        checks.tensor(src, "src")
        return scatter_with(_scatter, x, dim, index, src, torch_gradient=torch_gradient)
    dtype = checks.tensor(x)
    require_integers(index)
    value = dtypes.convert_number(checks.number(src, "src"), dtype)
    return scatter_with(_scatter_number, x, dim, index, None, value=value)


def _counts(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """How often each place of `x` is named."""
    return ops.scatter_add(ops.zeros_like(x, dtype="int64"), dim, index, ops.ones_like(index))


@composite
def _scatter_number(x: Tensor, index: Tensor, *, dim: int, value: float) -> Tensor:
    return ops.masked_fill(x, ops.gt(_counts(x, dim, index), 0), value)


@composite
def _scatter(x: Tensor, index: Tensor, src: Tensor, *, dim: int, torch_gradient: bool) -> Tensor:
    axes = range(len(x.shape))
    key = tuple([index if axis == dim else positions_along(index, axis) for axis in axes])
    if not (torch_gradient and dtypes.is_float(dtype_of(x))):
        return ops.setitem(x, key, src)
    written = ops.setitem(x, key, ops.stop_gradient(src))
    return ops.scatter_add(written, dim, index, zeros_with_gradient(src))


def _scatter_reduce_reference(
    x: Array, dim: int, index: Array, src: Array, reduce: str, include_self: bool = True, **_: Any
) -> Array:
    out, index = np.atleast_1d(x).copy(), np.atleast_1d(index)
    places = numpy_places(out, dim, index)
    values = np.atleast_1d(src)[tuple(map(slice, index.shape))]
    counts = np.ones(out.shape, np.int64)
    if not include_self:
        counts[places] = 0
        out[places] = {"sum": 0, "mean": 0, "prod": 1}.get(reduce, values)
    np.add.at(counts, places, 1)
    combine: Any = {"prod": np.multiply, "amax": np.maximum, "amin": np.minimum}.get(reduce, np.add)
    combine.at(out, places, values)
    if reduce == "mean":
        out = out / counts if x.dtype.kind == "f" else out // counts
    return out.reshape(x.shape)


@op(_scatter_reduce_reference, result=like_input)
def scatter_reduce(
    x: Tensor,
    /,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: Reduce,
    *,
    include_self: bool = True,
    torch_gradient: bool = False,
) -> Tensor:
    """`x` with the entries of `src` reduced into the places that `gather` would read.

    A mean of integers is rounded down. In "amax" and "amin", NaN wins and ties share the gradient.
    With `torch_gradient`, an entry of `x` that is left out still uses up a share, as in PyTorch.

    >>> x, index = tc.asarray([9, 9]), tc.asarray([0, 0])
    >>> tc.scatter_reduce(x, 0, index, tc.asarray([1, 2]), "amax", include_self=False)
    array([2, 9])
    """
    dtype = checks.tensor(x)
    checks.tensor(src, "src")
    if (reduce := checks.choice(reduce, "reduce", get_args(Reduce))) == "mean":
        refuse_bool(dtype)
    return scatter_with(
        _scatter_reduce,
        *(x, dim, index, src),
        reduce=reduce,
        include_self=checks.flag(include_self, "include_self"),
        torch_gradient=checks.flag(torch_gradient, "torch_gradient"),
    )


@composite
def _scatter_reduce(
    x: Tensor,
    index: Tensor,
    src: Tensor,
    *,
    dim: int,
    reduce: Reduce,
    include_self: bool,
    torch_gradient: bool,
) -> Tensor:
    if reduce == "amax":
        return _largest(x, dim, index, src, include_self, torch_gradient)
    if reduce == "amin":
        opposite = _largest(mirrored(x), dim, index, mirrored(src), include_self, torch_gradient)
        return mirrored(opposite)
    start = x if include_self else ops.scatter(x, dim, index, int(reduce == "prod"))
    if reduce == "prod":
        return ops.mul(start, _products(x, dim, index, src))
    sums = ops.scatter_add(start, dim, index, src)
    if reduce == "sum":
        return sums
    counts = cast(ops.clamp(ops.add(_counts(x, dim, index), int(include_self)), 1), dtype_of(x))
    return ops.div(sums, counts) if dtypes.is_float(dtype_of(x)) else ops.floor_divide(sums, counts)


def _products(x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Sorted by place, the last running product for each place is the whole one."""

    def multiplied(earlier: State, later: State) -> State:
        return [later[0], ops.mul(ops.where(ops.eq(earlier[0], later[0]), earlier[1], 1), later[1])]

    places, order = ops.sort(index, dim)
    _, products = scan(multiplied, [places, ops.gather(src, dim, order)], dim)
    return ops.scatter(ops.ones_like(x), dim, places, products)


def _largest(
    x: Tensor, dim: int, index: Tensor, src: Tensor, include_self: bool, torch_gradient: bool
) -> Tensor:
    """Sorted by value, the largest for each place is written last."""
    plain = ops.stop_gradient(x)
    ordered, order = ops.sort(ops.stop_gradient(src), dim)
    best = ops.scatter(plain, dim, ops.gather(index, dim, order), ordered)
    best = ops.maximum(best, plain) if include_self else best
    if not dtypes.is_float(dtype_of(x)):
        return best
    x_wins, src_wins = ops.eq(x, best), ops.eq(src, ops.gather(best, dim, index))
    zeros = ops.zeros_like(x)
    ties = cast(x_wins, dtype_of(x)) if include_self or torch_gradient else zeros
    ties = ops.scatter_add(ties, dim, index, cast(src_wins, dtype_of(x)))
    shares = ops.where(x_wins, zeros_with_gradient(x), 0.0) if include_self else zeros
    shares = ops.scatter_add(shares, dim, index, ops.where(src_wins, zeros_with_gradient(src), 0.0))
    reduced = ops.add(best, ops.div(shares, ops.clamp(ties, 1)))
    return ops.where(ops.gt(_counts(x, dim, index), 0), reduced, x)


def _masked_scatter_reference(x: Array, mask: Array, source: Array) -> Array:
    out, mask = map(np.array, np.broadcast_arrays(x, mask))
    out[mask] = source.ravel()[: mask.sum()]
    return out


def _masked_scatter_type(x: TensorType, mask: TensorType, **_: Any) -> TensorType:
    return x.with_shape(broadcast_shape(x.shape, mask.shape))


@op(_masked_scatter_reference, result=_masked_scatter_type, aliases="none")
def masked_scatter(x: Tensor, /, mask: Tensor, source: Tensor) -> Tensor:
    """`x` with the first elements of `source`, in row-major order, where the bool `mask` holds.

    `x` and `mask` broadcast together.

    >>> tc.masked_scatter(tc.zeros(3), tc.asarray([True, False, True]), tc.asarray([7.0, 8.0, 9.0]))
    array([7., 0., 8.], dtype=float32)
    """
    checks.tensor(mask, "mask")
    checks.tensor(source, "source")
    dtype, mask_dtype, source_dtype = checks.tensors(input=x, mask=mask, source=source)
    if mask_dtype != "bool":
        raise ArgumentError(f"mask must have the dtype bool; got {mask_dtype}")
    if dtype != source_dtype:
        raise ArgumentError(
            f"input and source must have the same dtype; got {dtype} and {source_dtype}"
        )
    checks.allocatable(shape := checks.broadcast(x.shape, mask.shape), x)
    mask = ops.broadcast_to(mask, shape)
    is_short = ops.gt(ops.sum(mask), math.prod(source.shape))
    mask = refused_where(is_short, mask, "source must have an element for each true entry of mask")
    return _masked_scatter(ops.broadcast_to(x, shape), mask, ops.flatten(source))


@composite
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    # The places that keep their value read a zero before the source, which may be empty.
    chosen = ops.flatten(mask)
    read = ops.index_select(ops.pad(source, (1, 0)), 0, ops.where(chosen, ops.cumsum(chosen, 0), 0))
    return ops.where(mask, ops.reshape(read, tuple(x.shape)), x)
