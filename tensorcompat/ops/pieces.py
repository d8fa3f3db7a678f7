"""Ops that cut a tensor into pieces, reorder its entries, or keep a part of each matrix."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.sizes.symbolic import guarded, larger, smaller
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.movement import narrow, part_of, resized, slice_axis
from tensorcompat.ops.operands import constant, dtype_of
from tensorcompat.ops.result_types import ceil_div, like_input

__all__ = ["chunk", "diagonal", "flip", "glu", "roll", "split", "tril", "triu", "unbind"]


def _axis_of(x: Tensor, dim: int) -> int:
    checks.tensor(x)
    if len(x.shape) == 0:
        raise ArgumentError("input must have at least one axis; got shape ()")
    return checks.axis(dim, len(x.shape))


def _split_reference(x: Array, split_size_or_sections: Any, dim: int = 0) -> tuple[Array, ...]:
    if np.ndim(split_size_or_sections):
        return tuple(np.split(x, np.cumsum(split_size_or_sections)[:-1], dim))
    size = max(split_size_or_sections, 1)
    return tuple(np.split(x, range(size, x.shape[dim], size), dim))


def _split_type(x: TensorType, split_size_or_sections: Any, dim: int) -> list[TensorType]:
    sizes, length = split_size_or_sections, x.shape[dim]
    if not isinstance(sizes, (tuple, list)):
        whole = guarded(larger(ceil_div(length, larger(sizes, 1)), 1)) - 1
        sizes = [*[sizes] * whole, length - whole * sizes]
    return [x.resized(dim, size) for size in sizes]


@op(
    _split_reference,
    result=_split_type,
    structure_follows_sizes=True,
    aliases="first",
    moves="picks",
)
def split(
    x: Tensor, /, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Cuts `x` along `dim` into pieces of one size, but for the last, or of the sizes listed.

    >>> tc.split(tc.asarray([1, 2, 3]), 2)
    (array([1, 2]), array([3]))
    """
    dim = _axis_of(x, dim)
    length, name = x.shape[dim], "split_size_or_sections"
    if isinstance(split_size_or_sections, (tuple, list, range)):
        sizes = checks.integers(split_size_or_sections, name, minimum=0)
        if sum(sizes) != length:
            raise ArgumentError(f"{name} must add up to the {length} of axis {dim}; got {sizes}")
    else:
        size = checks.integer(split_size_or_sections, name, minimum=1 if length > 0 else 0)
        sizes = _equal_sizes(length, size) if length > 0 else (0,)
    return _pieces(x, dim, sizes)


def _equal_sizes(length: int, size: int) -> Shape:
    whole = (length - 1) // size
    return (*[size for _ in range(whole)], length - whole * size)


def _pieces(x: Tensor, dim: int, sizes: Shape) -> tuple[Tensor, ...]:
    return tuple(_split(x, dim=dim, sizes=sizes)) if len(sizes) > 1 else (x,) * len(sizes)


@composite
def _split(x: Tensor, *, dim: int, sizes: Shape) -> tuple[Tensor, ...]:
    # The gradient of a slice is as large as its source. Cutting in stages makes the gradients of
    # n pieces cost log(n) passes over `x`, and not n.
    width = -(-len(sizes) // 4)
    groups = [sizes[first : first + width] for first in range(0, len(sizes), width)]
    ends = itertools.accumulate(sum(group) for group in groups)
    return tuple(
        piece
        for group, end in zip(groups, ends, strict=True)
        for piece in _pieces(part_of(x, dim, end - sum(group), sum(group)), dim, group)
    )


def _chunk_reference(x: Array, chunks: int, dim: int = 0) -> tuple[Array, ...]:
    if x.shape[dim] == 0:
        return (x,) * chunks
    return _split_reference(x, -(-x.shape[dim] // chunks), dim)


def _chunk_type(x: TensorType, chunks: Any, dim: int) -> list[TensorType]:
    if x.shape[dim] == 0:
        return [x] * guarded(chunks)
    return _split_type(x, ceil_div(x.shape[dim], chunks), dim)


@op(
    _chunk_reference,
    result=_chunk_type,
    structure_follows_sizes=True,
    aliases="first",
    moves="picks",
)
def chunk(x: Tensor, /, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cuts `x` along `dim` into at most `chunks` pieces of one size, but for the last.

    >>> tc.chunk(tc.asarray([1, 2, 3]), 2)
    (array([1, 2]), array([3]))
    """
    dim = _axis_of(x, dim)
    chunks = checks.integer(chunks, "chunks", minimum=1)
    length = x.shape[dim]
    if length == 0:
        checks.allocatable((chunks,), x, "int64")
        return (x,) * chunks
    return _pieces(x, dim, _equal_sizes(length, (length + chunks - 1) // chunks))


def _unbind_type(x: TensorType, dim: int) -> list[TensorType]:
    return [x.resized(dim)] * guarded(x.shape[dim])


@op(
    lambda x, dim=0: tuple(np.moveaxis(x, dim, 0)),
    result=_unbind_type,
    structure_follows_sizes=True,
    aliases="first",
    moves="picks",
)
def unbind(x: Tensor, /, dim: int = 0) -> tuple[Tensor, ...]:
    """The slices of `x` along `dim`, each without that axis.

    >>> tc.unbind(tc.asarray([[1, 2], [3, 4]]), 1)
    (array([1, 3]), array([2, 4]))
    """
    dim = _axis_of(x, dim)
    return tuple(_unbind(x, dim=dim))


@composite
def _unbind(x: Tensor, *, dim: int) -> tuple[Tensor, ...]:
    shape = resized(x.shape, dim)
    return tuple(ops.reshape(piece, shape) for piece in _pieces(x, dim, (1,) * x.shape[dim]))


@op(
    lambda x, dims: np.flip(x, dims) if x.ndim else x,
    result=like_input,
    aliases="first",
    moves="reorders",
)
def flip(x: Tensor, /, dims: Sequence[int]) -> Tensor:
    """`x` with the order of its entries reversed along each axis in `dims`.

    >>> tc.flip(tc.asarray([1, 2, 3]), (0,))
    array([3, 2, 1])
    """
    checks.tensor(x)
    axes = checks.axes(dims, len(x.shape), "dims")
    return _flip(x, dims=axes) if axes and len(x.shape) > 0 else x


@composite
def _flip(x: Tensor, *, dims: Shape) -> Tensor:
    for dim in dims:
        x = slice_axis(x, dim=dim, start=None, stop=None, step=-1)
    return x


def _roll_reference(x: Array, shifts: Any, dims: Any = None) -> Array:
    return np.roll(x, shifts, dims if np.size(dims) else None) if x.size else x


@op(_roll_reference, result=like_input, aliases="first", moves="picks")
def roll(
    x: Tensor, /, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None
) -> Tensor:
    """`x` shifted along `dims`, wrapping round. Without `dims`, it is shifted as if it were flat.

    >>> tc.roll(tc.asarray([1, 2, 3]), 1)
    array([3, 1, 2])
    """
    checks.tensor(x)
    steps = checks.integers(shifts, "shifts")
    named = () if dims is None else checks.integers(dims, "dims")
    if len(steps) != max(len(named), 1):
        raise ArgumentError(
            f"shifts must have an entry for each of dims, or one without; got {steps} and {named}"
        )
    if not named:
        return ops.reshape(_roll(ops.flatten(x), shifts=steps, dims=(0,)), tuple(x.shape))
    return _roll(x, shifts=steps, dims=tuple(_axis_of(x, dim) for dim in named))


@composite
def _roll(x: Tensor, *, shifts: Shape, dims: Shape) -> Tensor:
    for shift, dim in zip(shifts, dims, strict=True):
        length = x.shape[dim]
        if length and shift % length:
            head, tail = _split(x, dim=dim, sizes=(-shift % length, shift % length))
            x = ops.cat([tail, head], dim)
    return x


def _matrix_diagonal(x: Tensor, diagonal: int) -> int:
    checks.tensor(x)
    if len(x.shape) < 2:
        raise ArgumentError(f"input must have at least 2 axes; got shape {tuple(x.shape)}")
    return _within_int32(checks.integer(diagonal, "diagonal"))


def _within_int32(offset: int) -> int:
    """An offset beyond any matrix, cut down so that arithmetic on it cannot overflow."""
    return offset if checks.is_symbolic(offset) else max(-(2**31), min(offset, 2**31 - 1))


@op(lambda x, diagonal=0: np.tril(x, diagonal), result=like_input, aliases="none")
def tril(x: Tensor, /, diagonal: int = 0) -> Tensor:
    """The matrices on the last two axes, with zeros above their `diagonal`-th diagonal.

    >>> tc.tril(tc.asarray([[1, 2], [3, 4]]))
    array([[1, 0],
           [3, 4]])
    """
    return _triangle(x, diagonal=_matrix_diagonal(x, diagonal), upper=False)


@op(lambda x, diagonal=0: np.triu(x, diagonal), result=like_input, aliases="none")
def triu(x: Tensor, /, diagonal: int = 0) -> Tensor:
    """The matrices on the last two axes, with zeros below their `diagonal`-th diagonal.

    >>> tc.triu(tc.asarray([[1, 2], [3, 4]]), 1)
    array([[0, 2],
           [0, 0]])
    """
    return _triangle(x, diagonal=_matrix_diagonal(x, diagonal), upper=True)


@composite
def _triangle(x: Tensor, *, diagonal: int, upper: bool) -> Tensor:
    shape = tuple(x.shape)
    if 0 in shape:
        return x
    columns, edge = np.arange(shape[-1]), np.arange(shape[-2])[:, None] + diagonal
    kept = constant(columns >= edge if upper else columns <= edge, x, "bool")
    return ops.where(kept, x, dtypes.convert_number(0, dtype_of(x)))


def _diagonal_type(x: TensorType, offset: Any, dim1: int, dim2: int) -> TensorType:
    rest = (size for axis, size in enumerate(x.shape) if axis not in (dim1 % x.ndim, dim2 % x.ndim))
    rows, columns = x.shape[dim1] + smaller(offset, 0), x.shape[dim2] - larger(offset, 0)
    return x.with_shape((*rest, larger(smaller(rows, columns), 0)))


@op(
    lambda x, offset=0, dim1=0, dim2=1: np.diagonal(x, offset, dim1, dim2),
    result=_diagonal_type,
    aliases="first",
    moves="picks",
)
def diagonal(x: Tensor, /, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """The diagonals of the matrices on `dim1` and `dim2`, as a new last axis.

    A positive `offset` takes a diagonal above the main one.

    >>> tc.diagonal(tc.asarray([[1, 2], [3, 4]]))
    array([1, 4])
    """
    checks.tensor(x)
    offset = _within_int32(checks.integer(offset, "offset"))
    first, second = checks.axis(dim1, len(x.shape), "dim1"), checks.axis(dim2, len(x.shape), "dim2")
    if first == second:
        raise ArgumentError(f"dim1 and dim2 must be different axes; got {dim1} and {dim2}")
    return _diagonal(x, offset=offset, dim1=first, dim2=second)


@composite
def _diagonal(x: Tensor, *, offset: int, dim1: int, dim2: int) -> Tensor:
    rows, columns = x.shape[dim1], x.shape[dim2]
    others = [dim for dim in range(len(x.shape)) if dim not in (dim1, dim2)]
    flat = ops.flatten(ops.permute(x, (*others, dim1, dim2)), -2)
    row, column = max(-offset, 0), max(offset, 0)
    count = max(min(rows - row, columns - column), 0)
    start, step = row * columns + column, columns + 1
    return slice_axis(flat, dim=len(others), start=start, stop=start + count * step, step=step)


def _glu_reference(x: Array, dim: int = -1) -> Array:
    value, gate = np.split(x, 2, dim)
    return np.asarray(value * np.exp(-np.logaddexp(0, -gate)))


def _glu_type(x: TensorType, dim: int) -> TensorType:
    return x.resized(dim, x.shape[dim] // 2)


@op(_glu_reference, result=_glu_type, aliases="none")
def glu(x: Tensor, /, dim: int = -1) -> Tensor:
    """The first half of `x` along `dim`, times the sigmoid of the second half.

    >>> tc.glu(tc.asarray([3.0, 0.0]))
    array([1.5], dtype=float32)
    """
    checks.floats(input=x)
    dim = _axis_of(x, dim)
    if x.shape[dim] % 2:
        raise ArgumentError(f"axis {dim} must have an even size; got shape {tuple(x.shape)}")
    return _glu(x, dim=dim)


@composite
def _glu(x: Tensor, *, dim: int) -> Tensor:
    half = x.shape[dim] // 2
    value, gate = (narrow(x, dim=dim, start=start, length=half) for start in (0, half))
    return ops.mul(value, ops.sigmoid(gate))
