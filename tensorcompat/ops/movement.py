"""Kernels that move values along one axis, shared by several families. Each has its adjoint."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcompat import ops
from tensorcompat.backend import Array, Shape, Tensor
from tensorcompat.kernel import composite, primitive
from tensorcompat.ops.operands import constant, dtype_of


def resized(shape: Sequence[int], dim: int, *sizes: int) -> Shape:
    """`shape` with its axis `dim` replaced by `sizes`."""
    shape = tuple(shape)
    return (*shape[:dim], *sizes, *shape[dim + 1 :])


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    rank = len(x.shape)
    order = [dim for dim in range(rank) if dim != source % rank]
    order.insert(destination % rank, source % rank)
    return ops.permute(x, order)


# narrow(x, dim=, start=, length=): a slice that lies within the axis.
narrow = primitive(
    "narrow",
    lambda g, out, x, dim, start, length: pad_zeros(
        g, dim=dim, before=start, after=x.shape[dim] - start - length
    ),
    shape=lambda x, dim, start, length: resized(x.shape, dim, length),
    rounds=False,
)


@composite
def pad_zeros(x: Tensor, *, dim: int, before: int, after: int) -> Tensor:
    def zeros(length: int) -> list[Tensor]:
        if length == 0:
            return []
        return [ops.zeros(resized(x.shape, dim, length), dtype=dtype_of(x), like=x)]

    return ops.cat([*zeros(before), x, *zeros(after)], dim)


# take(x, index, dim=): the entries of an axis that a 1-d int64 index picks. It is in bounds.
take = primitive(
    "take",
    lambda g, out, x, index, dim: put(g, index, dim=dim, length=x.shape[dim]),
    None,
    shape=lambda x, index, dim: resized(x.shape, dim, index.shape[0]),
    rounds=False,
)

# put(x, index, dim=, length=): adds the entries of an axis into zeros, at the places of `index`.
put = primitive(
    "put",
    lambda g, out, x, index, dim, length: take(g, index, dim=dim),
    None,
    shape=lambda x, index, dim, length: resized(x.shape, dim, length),
)


def take_table(x: Tensor, table: Array, dim: int) -> Tensor:
    """Replaces the axis `dim` by the axes of `table`, which holds positions along it."""
    taken = take(x, constant(table.reshape(-1), x, "int64"), dim=dim)
    return ops.reshape(taken, resized(x.shape, dim, *table.shape))
