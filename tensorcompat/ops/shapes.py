"""Ops that rearrange axes, and join tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel, composite, primitive
from tensorcompat.core.sizes.symbolic import always_equal
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.movement import narrow, resized, same_shape
from tensorcompat.ops.operands import cast
from tensorcompat.ops.result_types import listed, resolved_shape, widest_dtype

__all__ = [
    "broadcast_to",
    "cat",
    "flatten",
    "permute",
    "reshape",
    "squeeze",
    "stack",
    "tile",
    "transpose",
    "unsqueeze",
]

_MOST_PARTS = 256


def _reshape_type(x: TensorType, shape: Any) -> TensorType:
    return x.with_shape(resolved_shape(x.shape, listed(shape)))


@op(
    lambda x, shape: np.reshape(x, shape),
    result=_reshape_type,
    aliases="first",
    moves="reorders",
    sized_by=["shape"],
)
def reshape(x: Tensor, /, shape: Sequence[int]) -> Tensor:
    """The same elements in row-major order, in another shape. One size may be -1.

    >>> tc.reshape(tc.asarray([1, 2, 3, 4]), (2, -1)).shape
    (2, 2)
    """
    checks.tensor(x)
    asked = sizes = checks.integers(shape, "shape", minimum=-1)
    count = math.prod(x.shape)
    unknown = [dim for dim, size in enumerate(sizes) if size < 0]
    if len(unknown) == 1 and (known := -math.prod(sizes)) != 0:
        sizes = resized(sizes, unknown[0], count // known)
    elif unknown:
        raise ArgumentError(f"shape must leave one size to infer at most, beside no 0; got {asked}")
    if math.prod(sizes) != count:
        raise ArgumentError(f"shape {asked} does not hold the {count} elements of {tuple(x.shape)}")
    if count == 0:
        checks.allocatable(sizes, x)
    return x if same_shape(x.shape, sizes) else _reshape(x, shape=sizes)


_reshape: Kernel = primitive(
    "reshape",
    lambda g, out, x, shape: _reshape(g, shape=tuple(x.shape)),
    shape=lambda x, shape: shape,
    rounds=False,
)


def _flatten_reference(x: Array, start_dim: int = 0, end_dim: int = -1) -> Array:
    x = np.atleast_1d(x)
    start, end = start_dim % x.ndim, end_dim % x.ndim + 1
    return x.reshape((*x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:]))


def _flatten_type(x: TensorType, start_dim: int, end_dim: int) -> TensorType:
    start, stop = start_dim % max(x.ndim, 1), end_dim % max(x.ndim, 1) + 1
    return x.with_shape((*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


@op(_flatten_reference, result=_flatten_type, aliases="first", moves="reorders")
def flatten(x: Tensor, /, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """`x` with the axes from `start_dim` to `end_dim`, inclusive, merged into one.

    >>> tc.flatten(tc.zeros(2, 3, 4), 1).shape
    (2, 12)
    """
    checks.tensor(x)
    shape = tuple(x.shape)
    start = checks.axis(start_dim, len(shape), "start_dim")
    end = checks.axis(end_dim, len(shape), "end_dim")
    if start > end:
        raise ArgumentError(f"start_dim must not come after end_dim; got {start_dim} and {end_dim}")
    if shape and start == end:
        return x
    return _reshape(x, shape=(*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


def _squeeze_reference(x: Array, dim: Any = None) -> Array:
    if dim is None or x.ndim == 0:
        return np.squeeze(x)
    return np.squeeze(x, tuple(int(axis) for axis in np.atleast_1d(dim) if x.shape[axis] == 1))


def _squeeze_type(x: TensorType, dim: Any) -> TensorType:
    dims = range(x.ndim) if dim is None else [axis % max(x.ndim, 1) for axis in listed(dim)]
    return x.with_shape(size for axis, size in enumerate(x.shape) if axis not in dims or size != 1)


@op(
    _squeeze_reference,
    result=_squeeze_type,
    structure_follows_sizes=True,
    aliases="first",
    moves="reorders",
)
def squeeze(x: Tensor, /, dim: int | Sequence[int] | None = None) -> Tensor:
    """`x` without its axes of size 1, or without those of them that `dim` names.

    >>> tc.squeeze(tc.zeros(1, 3, 1), (0, 1)).shape
    (3, 1)
    """
    checks.tensor(x)
    rank = len(x.shape)
    dims = tuple(range(rank)) if dim is None else checks.axes(dim, rank)
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in dims or size != 1)
    return x if len(shape) == rank else _reshape(x, shape=shape)


def _unsqueeze_type(x: TensorType, dim: int) -> TensorType:
    dim %= x.ndim + 1
    return x.with_shape((*x.shape[:dim], 1, *x.shape[dim:]))


@op(
    lambda x, dim: np.expand_dims(x, dim), result=_unsqueeze_type, aliases="first", moves="reorders"
)
def unsqueeze(x: Tensor, /, dim: int) -> Tensor:
    """`x` with a new axis of size 1 at `dim`.

    >>> tc.unsqueeze(tc.asarray([1, 2]), -1).shape
    (2, 1)
    """
    checks.tensor(x)
    shape = tuple(x.shape)
    dim = checks.axis(dim, len(shape) + 1)
    return _reshape(x, shape=(*shape[:dim], 1, *shape[dim:]))


def _permute_type(x: TensorType, dims: Any) -> TensorType:
    return x.with_shape(x.shape[axis] for axis in listed(dims))


@op(lambda x, dims: np.transpose(x, dims), result=_permute_type, aliases="first", moves="reorders")
def permute(x: Tensor, /, dims: Sequence[int]) -> Tensor:
    """`x` with its axes in the order `dims`.

    >>> tc.permute(tc.zeros(2, 3, 4), (2, 0, 1)).shape
    (4, 2, 3)
    """
    checks.tensor(x)
    rank = len(x.shape)
    order = checks.axes(dims, rank, "dims")
    if len(order) != rank:
        raise ArgumentError(f"dims must name each of the {rank} axes; got {checks.describe(dims)}")
    return x if order == tuple(range(rank)) else _permute(x, dims=order)


# permute(x, dims=): never the identity, so the rank is at least 2.
_permute: Kernel = primitive(
    "permute",
    lambda g, out, x, dims: _permute(g, dims=tuple(dims.index(dim) for dim in range(len(dims)))),
    shape=lambda x, dims: [x.shape[dim] for dim in dims],
    rounds=False,
)


def _transpose_type(x: TensorType, dim0: int, dim1: int) -> TensorType:
    return x.resized(dim0, x.shape[dim1]).resized(dim1, x.shape[dim0]) if x.ndim else x


@op(
    lambda x, dim0, dim1: np.swapaxes(x, dim0, dim1) if x.ndim else x,
    result=_transpose_type,
    aliases="first",
    moves="reorders",
)
def transpose(x: Tensor, /, dim0: int, dim1: int) -> Tensor:
    """`x` with two axes swapped.

    >>> tc.transpose(tc.zeros(2, 3, 4), 0, -1).shape
    (4, 3, 2)
    """
    checks.tensor(x)
    rank = len(x.shape)
    first, second = checks.axis(dim0, rank, "dim0"), checks.axis(dim1, rank, "dim1")
    return permute(x, [{first: second, second: first}.get(dim, dim) for dim in range(rank)])


def _broadcast_to_reference(x: Array, size: Sequence[int]) -> Array:
    own = (0,) * (len(size) - x.ndim) + x.shape
    return np.broadcast_to(
        x, [old if new == -1 else new for old, new in zip(own, size, strict=True)]
    )


def _broadcast_to_type(x: TensorType, size: Any) -> TensorType:
    sizes = listed(size)
    return x.with_shape(x.shape[at] if n < 0 else n for at, n in enumerate(sizes, -len(sizes)))


@op(
    _broadcast_to_reference,
    result=_broadcast_to_type,
    aliases="first",
    moves="picks",
    sized_by=["size"],
)
def broadcast_to(x: Tensor, /, size: Sequence[int]) -> Tensor:
    """`x` repeated along new leading axes and along axes of size 1. A size of -1 keeps an axis.

    >>> tc.broadcast_to(tc.asarray([1, 2]), (2, -1))
    array([[1, 2],
           [1, 2]])
    """
    checks.tensor(x)
    asked = checks.integers(size, "size", minimum=-1)
    added = len(asked) - len(x.shape)
    own = (1,) * added + tuple(x.shape)
    if (
        added < 0
        or any(new < 0 for new in asked[:added])
        or any(new >= 0 and old != 1 and old != new for old, new in zip(own, asked, strict=True))
    ):
        raise ArgumentError(f"shape {tuple(x.shape)} does not broadcast to {asked}")
    shape = tuple(old if new < 0 else new for old, new in zip(own, asked, strict=True))
    checks.allocatable(shape, x)
    x = reshape(x, own)
    return x if same_shape(own, shape) else _broadcast_to(x, shape=shape)


# broadcast_to(x, shape=): the rank does not change.
_broadcast_to = primitive(
    "broadcast_to", lambda g, out, x, shape: g, shape=lambda x, shape: shape, rounds=False
)


def _tile_type(x: TensorType, dims: Any) -> TensorType:
    counts = listed(dims)
    rank = max(x.ndim, len(counts))
    padded = ((*[1] * (rank - len(sizes)), *sizes) for sizes in (x.shape, counts))
    return x.with_shape(map(math.prod, zip(*padded, strict=True)))


@op(
    lambda x, dims: np.tile(x, dims),
    result=_tile_type,
    aliases="first",
    moves="picks",
    sized_by=["dims"],
)
def tile(x: Tensor, /, dims: Sequence[int]) -> Tensor:
    """`x` repeated `dims` times along its last axes. Extra entries add leading axes.

    >>> tc.tile(tc.asarray([1, 2]), (2, 2))
    array([[1, 2, 1, 2],
           [1, 2, 1, 2]])
    """
    checks.tensor(x)
    counts = checks.integers(dims, "dims", minimum=0)
    own = (1,) * (len(counts) - len(x.shape)) + tuple(x.shape)
    counts = (1,) * (len(own) - len(counts)) + counts
    checks.allocatable([size * count for size, count in zip(own, counts, strict=True)], x)
    return _tile(reshape(x, own), counts=counts) if counts else x


@composite
def _tile(x: Tensor, *, counts: Shape) -> Tensor:
    # The axes that come out empty go first, so that no step is larger than the result.
    for dim in sorted(range(len(counts)), key=lambda dim: (counts[dim] > 0, -dim)):
        if counts[dim] != 1:
            shape = tuple(x.shape)
            blocks = reshape(x, (math.prod(shape[:dim]), 1, math.prod(shape[dim:])))
            repeated = broadcast_to(blocks, (-1, counts[dim], -1))
            x = reshape(repeated, resized(shape, dim, shape[dim] * counts[dim]))
    return x


def joinable(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Checks the tensors of `cat` or `stack`, and gives them in their common dtype."""
    if not isinstance(tensors, (tuple, list)) or not tensors:
        raise ArgumentError(
            f"tensors must be a list or tuple of at least one; got {checks.describe(tensors)}"
        )
    named = {f"tensors[{position}]": x for position, x in enumerate(tensors)}
    dtype = dtypes.result_type([checks.tensor(x, name) for name, x in named.items()])
    checks.tensors(**named)
    return [cast(x, dtype) for x in tensors]


def _cat_reference(tensors: Sequence[Array], dim: int = 0) -> Array:
    joined = np.concatenate([x for x in tensors if x.shape != (0,)] or tensors, dim)
    return joined.astype(np.result_type(*(x.dtype for x in tensors)))


def _cat_type(tensors: Sequence[TensorType], dim: int) -> TensorType:
    parts = [x for x in tensors if not always_equal(x.shape, (0,))]
    joined = parts[0].resized(dim, sum(x.shape[dim] for x in parts)) if parts else tensors[0]
    return joined.with_dtype(widest_dtype(*tensors))


@op(_cat_reference, result=_cat_type, aliases="any", moves="picks")
def cat(tensors: Sequence[Tensor], /, dim: int = 0) -> Tensor:
    """Joins tensors along an axis that they have. One of shape (0,) goes with any shape.

    >>> tc.cat([tc.asarray([1]), tc.asarray([2, 3])])
    array([1, 2, 3])
    """
    given = joinable(tensors)
    parts = [x for x in given if len(x.shape) != 1 or x.shape[0] != 0] or given
    shapes = [tuple(x.shape) for x in parts]
    if any(len(shape) == 0 for shape in shapes):
        raise ArgumentError(f"tensors must have at least one axis; got the shapes {shapes}")
    dim = checks.axis(dim, len(shapes[0]))
    others = [(len(shape), *resized(shape, dim)) for shape in shapes]
    if any(other != others[0] for other in others[1:]):
        raise ArgumentError(f"shapes must agree on every axis but {dim}; got {shapes}")
    checks.allocatable(_cat_shape(*parts, dim=dim), parts[0])
    parts = [x for x in parts if x.shape[dim] != 0] or parts[:1]
    out = _joined(parts, dim)
    return out if len(parts) == len(given) else backend_for(out).depending_on(out, given)


def _joined(parts: Sequence[Tensor], dim: int) -> Tensor:
    # A part's gradient rule looks at all the parts before it, so very many are joined in stages.
    if len(parts) > _MOST_PARTS:
        starts = range(0, len(parts), _MOST_PARTS)
        return _joined([_joined(parts[at : at + _MOST_PARTS], dim) for at in starts], dim)
    return parts[0] if len(parts) == 1 else _cat(*parts, dim=dim)


def _cat_shape(*parts: Tensor, dim: int) -> Sequence[int]:
    return resized(parts[0].shape, dim, sum(x.shape[dim] for x in parts))


def _cat_vjp(position: int, g: Tensor, out: Tensor, *parts: Any, dim: int) -> Tensor:
    start = sum(x.shape[dim] for x in parts[:position])
    return narrow(g, dim=dim, start=start, length=parts[position].shape[dim])


# cat(*parts, dim=): at least two parts, and none has size 0 along the axis.
_cat = Kernel("cat", vjp=_cat_vjp, shape=_cat_shape, rounds=False)


def _stack_type(tensors: Sequence[TensorType], dim: int) -> TensorType:
    stacked = _unsqueeze_type(tensors[0], dim).resized(dim, len(tensors))
    return stacked.with_dtype(widest_dtype(*tensors))


@op(lambda tensors, dim=0: np.stack(tensors, dim), result=_stack_type, aliases="any", moves="picks")
def stack(tensors: Sequence[Tensor], /, dim: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis.

    >>> tc.stack([tc.asarray([1, 2]), tc.asarray([3, 4])], 1)
    array([[1, 3],
           [2, 4]])
    """
    parts = joinable(tensors)
    shapes = [tuple(x.shape) for x in parts]
    if any(len(shape) != len(shapes[0]) or shape != shapes[0] for shape in shapes[1:]):
        raise ArgumentError(f"tensors must have one shape; got {shapes}")
    dim = checks.axis(dim, len(shapes[0]) + 1)
    checks.allocatable((*shapes[0][:dim], len(parts), *shapes[0][dim:]), parts[0])
    return _stack(*parts, dim=dim)


@composite
def _stack(*parts: Tensor, dim: int) -> Tensor:
    shape = tuple(parts[0].shape)
    if dim == len(shape):
        return cat([unsqueeze(x, dim) for x in parts], dim)
    return reshape(cat(parts, dim), (*shape[:dim], len(parts), *shape[dim:]))
