"""Kernels that move values."""

from __future__ import annotations

import math

from tensorcompat.extend import KERNELS as CORE, Shape, Tensor
from tensorcompat_nnabla import functions as F, guards, tensors
from tensorcompat_nnabla.kernels.repeats import added_in_runs, gathered_in_runs, may_drift
from tensorcompat_nnabla.kernels.tables import KERNELS

# From this width up, copying whole rows with `embed` beats the functions that move single entries.
_WIDE_ROW = 16
_LONG_COPY = 4096
_BROADCAST_RANK_LIMIT = 8


@KERNELS.register("reshape")
def reshape(x: Tensor, shape: Shape) -> Tensor:
    if x.shape == tuple(shape):
        return x
    # To insert an axis before long rows, `stack` copies ten times as fast as `reshape`.
    for dim in range(x.ndim) if x.size >= _LONG_COPY and x.shape[-1] >= _WIDE_ROW else ():
        if tuple(shape) == (*x.shape[:dim], 1, *x.shape[dim:]):
            return F.stack(x, axis=dim)
    # Quirk: under auto_forward, a reshape that shares memory can corrupt gradients.
    return F.reshape(x, shape, inplace=False)


def with_rank(x: Tensor, rank: int) -> Tensor:
    return reshape(x, (1,) * (rank - x.ndim) + x.shape)


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    x = with_rank(x, len(shape))
    grown = [dim for dim, size in enumerate(shape) if size != x.shape[dim]]
    if not grown:
        return x
    if x.size >= _WIDE_ROW and x.size == math.prod(shape[grown[-1] + 1 :]):
        row = reshape(x, (1, *shape[grown[-1] + 1 :]))
        return F.embed(F.constant(0, shape[: grown[-1] + 1]), row)
    if x.ndim <= _BROADCAST_RANK_LIMIT:
        return F.broadcast(x, shape)
    for dim in grown:
        outer, inner = math.prod(x.shape[:dim]), math.prod(x.shape[dim + 1 :])
        blocks = F.broadcast(reshape(x, (outer, 1, inner)), (outer, shape[dim], inner))
        x = reshape(blocks, (*x.shape[:dim], shape[dim], *x.shape[dim + 1 :]))
    return x


@KERNELS.register("permute")
def permute(x: Tensor, dims: Shape) -> Tensor:
    moved = max((dim + 1 for dim, source in enumerate(dims) if dim != source), default=0)
    if not moved:
        return x
    count, width = math.prod(x.shape[:moved]), math.prod(x.shape[moved:])
    if width < _WIDE_ROW or count >= tensors.EXACT_LIMIT:
        return F.transpose(x, dims)
    # The order is computed in the graph, since a constant would not survive in an .nnp file.
    order = F.transpose(reshape(F.arange(0, count), x.shape[:moved]), dims[:moved])
    return F.embed(order, reshape(x, (count, *x.shape[moved:])))


def swap_axes(x: Tensor, first: int, second: int) -> Tensor:
    swapped = {first: second, second: first}
    return permute(x, tuple(swapped.get(dim, dim) for dim in range(x.ndim)))


KERNELS.update(
    cat=lambda *parts, dim: F.concatenate(*parts, axis=dim),
    stack=lambda *parts, dim: F.stack(*parts, axis=dim) if parts[0].ndim else NotImplemented,
)


@KERNELS.register("narrow")
def _narrow(x: Tensor, *, dim: int, start: int, length: int, step: int = 1) -> Tensor:
    starts, stops, steps = [0] * x.ndim, list(x.shape), [1] * x.ndim
    starts[dim], stops[dim], steps[dim] = start, start + (length - 1) * step + 1, step
    return F.slice(x, starts, stops, steps)


@KERNELS.register("slice_axis")
def _slice_axis(x: Tensor, *, dim: int, start: int | None, stop: int | None, step: int) -> Tensor:
    # Quirk: bounds outside the axis read foreign memory.
    picked = range(x.shape[dim])[start:stop:step]
    if step == 1 or len(picked) < 2:
        return NotImplemented
    first = min(picked[0], picked[-1])
    part = _narrow(x, dim=dim, start=first, length=len(picked), step=abs(step))
    return part if step > 0 else F.flip(part, [dim])


@KERNELS.register("split")
def _split(x: Tensor, *, dim: int, sizes: Shape) -> tuple[Tensor, ...]:
    # The native gradient of each slice is added in place, so all of them cost one pass.
    pieces, start = [], 0
    for size in sizes:
        pieces.append(CORE["narrow"](x, dim=dim, start=start, length=size))
        start += size
    return tuple(pieces)


@KERNELS.register("take")
def _take(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    rows = swap_axes(x, 0, dim)
    if x.need_grad and may_drift([index], rows.shape[:1]):
        return swap_axes(gathered_in_runs(rows, [index]), 0, dim)
    # Quirk: embed reads foreign memory on a bad index, so it gets only tables and checked indices.
    # gather_nd is several times faster than gather.
    if rows.ndim > 1 and (index.parent is None or guards.is_checked_index(index)):
        return swap_axes(F.embed(index, rows), 0, dim)
    return swap_axes(F.gather_nd(rows, _as_coordinates(index, x.shape[dim])), 0, dim)


def _as_coordinates(index: Tensor, length: int) -> Tensor:
    if index.parent is None and length >= tensors.EXACT_LIMIT:
        # A table is stored as integers, which a reshape in the graph would round to float32.
        return tensors.as_variable(index.reshape((1, index.size), unlink=True).data, "int64")
    return with_rank(index, 2)


@KERNELS.register("put")
def _put(x: Tensor, index: Tensor, *, dim: int, length: int) -> Tensor:
    rows = swap_axes(x, 0, dim)
    if may_drift([index], (length,)):
        return swap_axes(added_in_runs(rows, [index], (length,)), 0, dim)
    out = F.scatter_nd(
        rows, _as_coordinates(index, length), shape=(length, *rows.shape[1:]), add=True
    )
    return swap_axes(out, 0, dim)
