"""Kernels that move values."""

from __future__ import annotations

import nnabla.functions as F

from tensorcompat.extend import Shape, Tensor
from tensorcompat_nnabla.kernels.tables import KERNELS


@KERNELS.register("reshape")
def reshape(x: Tensor, shape: Shape) -> Tensor:
    # Quirk: under auto_forward, a reshape that shares memory can corrupt gradients.
    return x if x.shape == tuple(shape) else F.reshape(x, shape, inplace=False)


def with_rank(x: Tensor, rank: int) -> Tensor:
    return reshape(x, (1,) * (rank - x.ndim) + x.shape)


@KERNELS.register("broadcast_to")
def broadcast(x: Tensor, shape: Shape) -> Tensor:
    x = with_rank(x, len(shape))
    return x if x.shape == tuple(shape) else F.broadcast(x, shape)


def swap_axes(x: Tensor, first: int, second: int) -> Tensor:
    if first == second:
        return x
    return F.transpose(x, [{first: second, second: first}.get(dim, dim) for dim in range(x.ndim)])


KERNELS.update(
    permute=lambda x, dims: F.transpose(x, dims),
    cat=lambda *parts, dim: F.concatenate(*parts, axis=dim),
)


@KERNELS.register("narrow")
def _narrow(x: Tensor, *, dim: int, start: int, length: int) -> Tensor:
    starts, stops = [0] * x.ndim, list(x.shape)
    starts[dim], stops[dim] = start, start + length
    return F.slice(x, starts, stops, [1] * x.ndim)


@KERNELS.register("take")
def _take(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    # gather_nd checks its bounds, and is several times faster than gather.
    return swap_axes(F.gather_nd(swap_axes(x, 0, dim), with_rank(index, 2)), 0, dim)


@KERNELS.register("put")
def _put(x: Tensor, index: Tensor, *, dim: int, length: int) -> Tensor:
    rows = swap_axes(x, 0, dim)
    out = F.scatter_nd(rows, with_rank(index, 2), shape=(length, *rows.shape[1:]), add=True)
    return swap_axes(out, 0, dim)
