"""Kernels that move values along one axis, shared by several families. Each has its adjoint."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.kernel import Kernel, composite, primitive
from tensorcompat.ops.operands import constant, dtype_of


def resized(shape: Sequence[int], dim: int, *sizes: int) -> Shape:
    """`shape` with its axis `dim` replaced by `sizes`."""
    shape = tuple(shape)
    return (*shape[:dim], *sizes, *shape[dim + 1 :])


def same_shape(one: Sequence[int], other: Sequence[int]) -> bool:
    """Whether two shapes are surely equal. Asking that of traced sizes would tie them together."""
    return len(one) == len(other) and all(
        not checks.is_symbolic(a) and not checks.is_symbolic(b) and a == b
        for a, b in zip(one, other, strict=True)
    )


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    rank = len(x.shape)
    order = [dim for dim in range(rank) if dim != source % rank]
    order.insert(destination % rank, source % rank)
    return ops.permute(x, order)


@composite
def pad_zeros(x: Tensor, *, dim: int, before: int, after: int) -> Tensor:
    def zeros(length: int) -> list[Tensor]:
        if length == 0:
            return []
        return [ops.zeros(resized(x.shape, dim, length), dtype=dtype_of(x), like=x)]

    return ops.cat([*zeros(before), x, *zeros(after)], dim)


# narrow(x, dim=, start=, length=): a slice that lies within the axis.
narrow: Kernel = primitive(
    "narrow",
    lambda g, out, x, dim, start, length: pad_zeros(
        g, dim=dim, before=start, after=x.shape[dim] - start - length
    ),
    shape=lambda x, dim, start, length: resized(x.shape, dim, length),
    rounds=False,
)


# take(x, index, dim=): the entries of an axis that a 1-d int64 index picks. It is in bounds.
take: Kernel = primitive(
    "take",
    lambda g, out, x, index, dim: put(g, index, dim=dim, length=x.shape[dim]),
    None,
    shape=lambda x, index, dim: resized(x.shape, dim, index.shape[0]),
    rounds=False,
)

# put(x, index, dim=, length=): adds the entries of an axis into zeros, at the places of `index`.
put: Kernel = primitive(
    "put",
    lambda g, out, x, index, dim, length: take(g, index, dim=dim),
    None,
    shape=lambda x, index, dim, length: resized(x.shape, dim, length),
)


def take_table(x: Tensor, table: Array, dim: int) -> Tensor:
    """Replaces the axis `dim` by the axes of `table`, which holds positions along it."""
    taken = take(x, constant(table.reshape(-1), x, "int64"), dim=dim)
    return ops.reshape(taken, resized(x.shape, dim, *table.shape))


@composite
def slice_axis(x: Tensor, *, dim: int, start: int | None, stop: int | None, step: int) -> Tensor:
    """Python's `start:stop:step` along one axis. The bounds may lie outside it."""
    picked = range(x.shape[dim])[start:stop:step]
    if step != 1 and len(picked) > 1:
        return take_table(x, np.arange(picked.start, picked.stop, step), dim)
    return part_of(x, dim, picked.start if picked else 0, len(picked))


def part_of(x: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`narrow`, unless that would keep the whole axis."""
    if same_shape((length,), (x.shape[dim],)):
        return x
    return narrow(x, dim=dim, start=start, length=length)


def ravel(indices: Sequence[Tensor], sizes: Sequence[int]) -> Tensor:
    """The row-major positions of the coordinates `indices`, among axes of `sizes`."""
    flat = indices[0]
    for index, size in zip(indices[1:], sizes[1:], strict=True):
        flat = ops.add(ops.mul(flat, size), index)
    return flat


def _take_at(x: Tensor, *indices: Tensor) -> Tensor:
    shape = tuple(x.shape)
    sizes, rest = shape[: len(indices)], shape[len(indices) :]
    return take(ops.reshape(x, (math.prod(sizes), *rest)), ravel(indices, sizes), dim=0)


def _put_at(x: Tensor, *indices: Tensor, sizes: Shape) -> Tensor:
    rows = put(x, ravel(indices, sizes), dim=0, length=math.prod(sizes))
    return ops.reshape(rows, resized(x.shape, 0, *sizes))


# take_at(x, *indices) and put_at(x, *indices, sizes=): `take` and `put` over several leading axes,
# with an index of one length for each. They have rules so that they are never taken apart on a
# backend whose integers are too short for a position among all of those axes.
take_at: Kernel = Kernel(
    "take_at",
    _take_at,
    lambda _, g, out, x, *indices: put_at(g, *indices, sizes=tuple(x.shape)[: len(indices)]),
    rounds=False,
)
put_at: Kernel = Kernel(
    "put_at", _put_at, lambda _, g, out, x, *indices, sizes: take_at(g, *indices)
)
