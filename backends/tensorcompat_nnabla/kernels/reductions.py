"""Reductions. Quirk: nnabla keeps running sums in float32, so long ones are split into blocks."""

from __future__ import annotations

import math

from tensorcompat.extend import KERNELS as CORE, Shape, Tensor, ops
from tensorcompat_nnabla import functions as F, tensors
from tensorcompat_nnabla.kernels.movement import broadcast, reshape
from tensorcompat_nnabla.kernels.tables import KERNELS

# The most terms that a running sum may have before it loses a digit.
RUNNING_SUM_LIMIT = 512
# Cotangents are often equal, as those of a mean are, and n equal terms lose up to n / 8 eps.
COTANGENT_SUM_LIMIT = 128
# `sum` keeps several running sums side by side.
_SUM_LIMIT = 2048
# `cumsum` shows each partial sum, and so the worst of their errors.
_CUMSUM_LIMIT = 256


def resized(x: Tensor, dim: int, *sizes: int) -> Shape:
    """The shape of `x` with its axis `dim` replaced by `sizes`."""
    return (*x.shape[:dim], *sizes, *x.shape[dim + 1 :])


def stretch(x: Tensor, dim: int, start: int, length: int) -> Tensor:
    if length == x.shape[dim]:
        return x
    return KERNELS["narrow"](x, dim=dim, start=start, length=length)


def pieces(x: Tensor, dim: int, length: int) -> list[Tensor]:
    """Stretches of `length` along `dim`, and a last one with the rest."""
    size = x.shape[dim]
    return [stretch(x, dim, start, min(length, size - start)) for start in range(0, size, length)]


def added(terms: list[Tensor]) -> Tensor:
    half = len(terms) // 2
    return F.add2(added(terms[:half]), added(terms[half:])) if half else terms[0]


def _in_blocks(x: Tensor, dim: int, length: int) -> Tensor:
    """`x` with the axis `dim` split in two, and zeros to fill the last block."""
    if missing := -x.shape[dim] % length:
        x = F.concatenate(x, F.constant(0, resized(x, dim, missing)), axis=dim)
    return reshape(x, resized(x, dim, x.shape[dim] // length, length))


@KERNELS.register("sum")
def total(x: Tensor, *, dims: Shape) -> Tensor:
    if math.prod(x.shape[dim] for dim in dims) <= _SUM_LIMIT:
        return F.sum(x, list(dims), keepdims=True)
    for dim in reversed(dims):
        while x.shape[dim] > _SUM_LIMIT:
            x = F.sum(_in_blocks(x, dim, RUNNING_SUM_LIMIT), dim + 1)
        x = F.sum(x, dim, keepdims=True)
    return x


@KERNELS.register("cumsum")
def cumsum(x: Tensor, *, dim: int) -> Tensor:
    size = x.shape[dim]
    if size <= _CUMSUM_LIMIT:
        return F.cumsum(x, dim)
    blocks = _in_blocks(x, dim, _CUMSUM_LIMIT)
    count = blocks.shape[dim]
    ends = cumsum(stretch(F.sum(blocks, dim + 1, keepdims=True), dim, 0, count - 1), dim=dim)
    starts = F.concatenate(F.constant(0, resized(ends, dim, 1)), ends, axis=dim)
    sums = F.add2(F.cumsum(blocks, dim + 1), broadcast(starts, blocks.shape))
    return stretch(reshape(sums, resized(x, dim, count * _CUMSUM_LIMIT)), dim, 0, size)


@KERNELS.register("prod")
def _prod(x: Tensor, *, dims: Shape) -> Tensor:
    if tensors.dtype_of(x) != "float32":
        # A zero settles the product, however far past 2**24 the other factors would take it.
        x = ops.where(ops.all(x, dims, keepdim=True), x, 0)
    return CORE["prod"].decompose((x,), {"dims": dims})


@KERNELS.register("cumprod")
def _cumprod(x: Tensor, *, dim: int) -> Tensor:
    # Its gradient divides by each factor, and a product of integers has to be checked at each step.
    return NotImplemented if x.need_grad or tensors.dtype_of(x) != "float32" else F.cumprod(x, dim)


def detached(x: Tensor) -> Tensor:
    return F.identity(x).apply(need_grad=False) if x.need_grad else x


def largest(x: Tensor, dims: Shape) -> Tensor:
    """Drops NaN. Quirk: `max` starts its search from -1e8, and pooling from the first value."""
    for dim in dims:
        before, size, after = x.shape[:dim], x.shape[dim], x.shape[dim + 1 :]
        planes = reshape(x, (math.prod(before), 1, size, math.prod(after)))
        x = reshape(F.max_pooling(planes, (size, 1)), (*before, 1, *after))
    return x


@KERNELS.register("amax")
def _amax(x: Tensor, *, dims: Shape) -> Tensor:
    values = detached(x)
    peak = largest(values, dims)
    peak = F.where(largest(F.isnan(values), dims), F.constant(math.nan, peak.shape), peak)
    if not x.need_grad:
        return peak
    # Ties share the gradient. It reaches them through a term that is 0 even where `x` is infinite,
    # since `sign` passes gradients straight through.
    hits = F.equal(values, broadcast(peak, x.shape))
    carrier = F.div2(total(F.mul2(F.sign(x), hits), dims=dims), total(hits, dims=dims))
    return F.add2(peak, F.sub2(carrier, detached(carrier)))
