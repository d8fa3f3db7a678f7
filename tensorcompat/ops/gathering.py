"""Reading and adding at the positions that an index tensor names."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel, composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.bounds import checked_index, refused_where, require_integers
from tensorcompat.ops.movement import pad_zeros, part_of, put, put_at, resized, take, take_at
from tensorcompat.ops.operands import cast, constant, dtype_of
from tensorcompat.ops.result_types import like_input

__all__ = ["embedding", "gather", "index_select", "one_hot", "scatter_add"]


def numpy_places(x: Array, dim: int, index: Array) -> tuple[Array, ...]:
    """For references: the coordinates in `x` of each entry of `index`."""
    places = list(np.indices(index.shape))
    places[dim] = index
    return tuple(places)


def _gather_reference(x: Array, dim: int, index: Array) -> Array:
    rows = np.atleast_1d(x)
    return np.reshape(rows[numpy_places(rows, dim, np.atleast_1d(index))], index.shape)


def _gather_type(x: TensorType, index: TensorType, **_: Any) -> TensorType:
    return x.with_shape(index.shape)


@op(_gather_reference, result=_gather_type, aliases="none", moves="picks")
def gather(x: Tensor, /, dim: int, index: Tensor) -> Tensor:
    """For each entry of `index`, the entry of `x` at its place, but at that position along `dim`.

    >>> tc.gather(tc.asarray([[1, 2], [3, 4]]), 1, tc.asarray([[1], [0]]))
    array([[2],
           [3]])
    """
    require_integers(index)
    checks.tensors(input=x, index=index)
    dim = checks.axis(dim, len(x.shape))
    rows, places = _with_an_axis(x), _with_an_axis(index)
    _require_no_larger(places, rows, "input", but=dim)
    out = _gather(rows, checked_index(places, rows.shape[dim]), dim=dim)
    return out if len(index.shape) > 0 else ops.reshape(out, ())


def _with_an_axis(x: Tensor) -> Tensor:
    return x if len(x.shape) > 0 else ops.reshape(x, (1,))


def _require_no_larger(index: Tensor, x: Tensor, name: str, but: int | None = None) -> None:
    if len(index.shape) != len(x.shape) or any(
        dim != but and index.shape[dim] > size for dim, size in enumerate(x.shape)
    ):
        where = "" if but is None else f" but {but}"
        raise ArgumentError(
            f"index must have the rank of {name}, and be no larger along any axis{where}; "
            f"got the shapes {tuple(index.shape)} and {tuple(x.shape)}"
        )


def _corner(x: Tensor, shape: Shape) -> Tensor:
    for dim, size in enumerate(shape):
        x = part_of(x, dim, 0, size)
    return x


def _coordinates(index: Tensor, dim: int, size: int) -> tuple[list[Tensor], Shape]:
    """Where `index` points, with the axes before `dim` as one, and those after it as another."""
    shape = tuple(index.shape)
    outer, inner = math.prod(shape[:dim]), math.prod(shape[dim + 1 :])
    indices, sizes = [ops.flatten(index)], [size]
    if outer != 1:
        indices.insert(0, constant(np.repeat(np.arange(outer), shape[dim] * inner), index))
        sizes.insert(0, outer)
    if inner != 1:
        indices.append(constant(np.tile(np.arange(inner), outer * shape[dim]), index))
        sizes.append(inner)
    return indices, tuple(sizes)


@composite
def _gather(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    indices, sizes = _coordinates(index, dim, x.shape[dim])
    reached = _corner(x, resized(index.shape, dim, x.shape[dim]))
    return ops.reshape(take_at(ops.reshape(reached, sizes), *indices), tuple(index.shape))


def _scatter_add_reference(x: Array, dim: int, index: Array, src: Array) -> Array:
    out, index, src = np.atleast_1d(x).copy(), np.atleast_1d(index), np.atleast_1d(src)
    np.add.at(out, numpy_places(out, dim, index), src[tuple(map(slice, index.shape))])
    return np.reshape(out, x.shape)


@op(_scatter_add_reference, result=like_input, aliases="none")
def scatter_add(x: Tensor, /, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`x` with the entries of `src` added at the places that `gather` would read.

    >>> tc.scatter_add(tc.asarray([0, 0, 0]), 0, tc.asarray([2, 0, 2]), tc.asarray([1, 2, 3]))
    array([2, 0, 4])
    """
    checks.tensor(src, "src")
    return scatter_with(_scatter_add, x, dim, index, src)


def scatter_with(
    kernel: Kernel, x: Tensor, dim: int, index: Tensor, src: Tensor | None, **params: Any
) -> Tensor:
    """Runs `kernel(x, index, src, dim=)`, on at least one axis and no bools. None is left out.

    `src` is cut to the shape of `index`, which is int64 and in bounds.
    """
    require_integers(index)
    dtype, _, *others = checks.tensors(input=x, index=index, src=src)
    if others and dtype != others[0] and not backend_for(x).mixes_precision(x):
        raise ArgumentError(f"input and src must have the same dtype; got {dtype} and {others[0]}")
    dim = checks.axis(dim, len(x.shape))
    rows, places = _with_an_axis(x), _with_an_axis(index)
    _require_no_larger(places, rows, "input", but=dim)
    wide, sources = "int64" if dtype == "bool" else dtype, []
    if src is not None:
        _require_no_larger(places, src := _with_an_axis(src), "src")
        sources.append(cast(_corner(src, tuple(places.shape)), wide))
    places = checked_index(places, rows.shape[dim])
    out = kernel(cast(rows, wide), places, *sources, dim=dim, **params)
    return cast(out if len(x.shape) > 0 else ops.reshape(out, ()), dtype)


@composite
def _scatter_add(x: Tensor, index: Tensor, src: Tensor, *, dim: int) -> Tensor:
    indices, sizes = _coordinates(index, dim, x.shape[dim])
    sums = put_at(ops.flatten(src), *indices, sizes=sizes)
    sums = ops.reshape(sums, resized(index.shape, dim, x.shape[dim]))
    for axis, size in enumerate(x.shape):
        if size > sums.shape[axis]:
            sums = pad_zeros(sums, dim=axis, before=0, after=size - sums.shape[axis])
    return ops.add(x, sums)


def _index_select_type(x: TensorType, dim: int, index: TensorType) -> TensorType:
    return x.resized(dim, math.prod(index.shape))


@op(
    lambda x, dim, index: np.take(x, index.reshape(-1), dim) if x.ndim else x,
    result=_index_select_type,
    aliases="none",
    moves="picks",
)
def index_select(x: Tensor, /, dim: int, index: Tensor) -> Tensor:
    """The entries of the axis `dim` that a 1-d `index` lists. None of them may be negative.

    >>> tc.index_select(tc.asarray([10, 20, 30]), 0, tc.asarray([2, 2, 0]))
    array([30, 30, 10])
    """
    require_integers(index)
    checks.tensors(input=x, index=index)
    dim = checks.axis(dim, len(x.shape))
    rows, places = _with_an_axis(x), _with_an_axis(index)
    if len(places.shape) > 1 or (len(x.shape) == 0 and places.shape[0] != 1):
        raise ArgumentError(
            "index must have at most one axis, and one entry if the input has no axis; "
            f"got the shapes {tuple(index.shape)} and {tuple(x.shape)}"
        )
    checks.allocatable(resized(rows.shape, dim, places.shape[0]), x)
    out = take(rows, checked_index(places, rows.shape[dim]), dim=dim)
    return out if len(x.shape) > 0 else ops.reshape(out, ())


def _embedding_type(x: TensorType, weight: TensorType, **_: Any) -> TensorType:
    return weight.resized(0, *x.shape)


@op(
    lambda x, weight, padding_idx=None, scale_grad_by_freq=False: weight[x],
    result=_embedding_type,
    aliases="none",
)
def embedding(
    x: Tensor,
    /,
    weight: Tensor,
    padding_idx: int | None = None,
    *,
    scale_grad_by_freq: bool = False,
) -> Tensor:
    """The rows of `weight` that the integers `x` name.

    The row `padding_idx` gets no gradient. With `scale_grad_by_freq`, the gradient of each row is
    divided by the number of times that `x` names it.

    >>> tc.embedding(tc.asarray([1, 1]), tc.asarray([[0.0, 1.0], [2.0, 3.0]]))
    array([[2., 3.],
           [2., 3.]], dtype=float32)
    """
    require_integers(x, "input")
    checks.tensor(weight, "weight")
    checks.tensors(input=x, weight=weight)
    padding_idx = checked_padding_row(weight, padding_idx)
    count, width = weight.shape
    by_frequency = checks.flag(scale_grad_by_freq, "scale_grad_by_freq")
    shape = (*x.shape, width)
    checks.allocatable(shape, weight)
    index = checked_index(ops.flatten(x), count)
    rows = _embedding(weight, index, padding_idx=padding_idx)
    if by_frequency and dtypes.is_float(dtype_of(weight)):
        uses = put(ops.ones_like(index), index, dim=0, length=count)
        rows = _with_gradient_divided(rows, ops.unsqueeze(take(uses, index, dim=0), 1))
    return ops.reshape(rows, shape)


def checked_padding_row(weight: Tensor, padding_idx: int | None) -> int | None:
    """Checks that `weight` is a table, and gives `padding_idx` counted from its first row."""
    if len(weight.shape) != 2:
        raise ArgumentError(f"weight must have 2 axes; got shape {tuple(weight.shape)}")
    if padding_idx is None:
        return None
    count: int = weight.shape[0]
    if not -count <= (row := checks.integer(padding_idx, "padding_idx")) < count:
        raise ArgumentError(f"padding_idx must be from {-count} to {count - 1}; got {row}")
    return row + count if row < 0 else row


@composite
def _embedding(weight: Tensor, index: Tensor, *, padding_idx: int | None) -> Tensor:
    rows = take(weight, index, dim=0)
    if padding_idx is None:
        return rows
    return ops.where(ops.unsqueeze(ops.eq(index, padding_idx), 1), ops.stop_gradient(rows), rows)


def _with_gradient_divided(x: Tensor, divisor: Tensor) -> Tensor:
    frozen = ops.stop_gradient(x)
    change = ops.sub(x, frozen)
    # The change is zero, but for an entry that is not finite.
    return ops.where(ops.eq(change, 0), ops.add(frozen, ops.div(change, divisor)), x)


def _one_hot_reference(x: Array, num_classes: int = -1) -> Any:
    return np.eye(x.max() + 1 if num_classes == -1 else num_classes, dtype=np.int64)[x]


def _one_hot_type(x: TensorType, num_classes: Any) -> TensorType:
    return TensorType("int64", (*x.shape, num_classes if num_classes > 0 else None))


@op(_one_hot_reference, result=_one_hot_type, aliases="none", sized_by=["num_classes"])
def one_hot(x: Tensor, /, num_classes: int = -1) -> Tensor:
    """A new last axis of int64 that is 1 at the position that `x` names, and 0 elsewhere.

    By default there is one class more than the largest value, which is read during the call.

    >>> tc.one_hot(tc.asarray([2, 0]), 3)
    array([[0, 0, 1],
           [1, 0, 0]])
    """
    require_integers(x, "input")
    count = checks.integer(num_classes, "num_classes", minimum=-1)
    if count == 0 or (count == -1 and any(size == 0 for size in x.shape)):
        raise ArgumentError(
            "num_classes must be positive, or -1 for an input that is not empty; "
            f"got {count} for shape {tuple(x.shape)}"
        )
    if count == -1:
        largest = int(backend_for(x).to_numpy([x])[0].max())
        count = max(largest, 0) + 1
        complaint = f"without num_classes, a static graph must keep {largest} as the largest value"
        x = refused_where(ops.ne(ops.amax(x), largest), x, complaint)
    checks.allocatable((*x.shape, count), x, "int64")
    return _one_hot(checked_index(x, count), count=count)


def _one_hot_by_comparison(index: Tensor, *, count: int) -> Tensor:
    return cast(ops.eq(ops.unsqueeze(index, -1), constant(np.arange(count), index)), "int64")


_one_hot = Kernel("one_hot", _one_hot_by_comparison, rounds=False)
