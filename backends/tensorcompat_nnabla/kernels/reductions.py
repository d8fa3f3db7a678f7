"""Reductions."""

from __future__ import annotations

import math

import nnabla.functions as F

from tensorcompat.extend import Shape, Tensor
from tensorcompat_nnabla.kernels.movement import broadcast, reshape
from tensorcompat_nnabla.kernels.tables import KERNELS


@KERNELS.register("sum")
def _sum(x: Tensor, *, dims: Shape) -> Tensor:
    return F.sum(x, list(dims), keepdims=True)


def detached(x: Tensor) -> Tensor:
    return F.identity(x).apply(need_grad=False) if x.need_grad else x


def _largest(x: Tensor, dims: Shape) -> Tensor:
    """Drops NaN. Quirk: `max` starts its search from -1e8, and pooling from the first value."""
    for dim in dims:
        before, size, after = x.shape[:dim], x.shape[dim], x.shape[dim + 1 :]
        planes = reshape(x, (math.prod(before), 1, size, math.prod(after)))
        x = reshape(F.max_pooling(planes, (size, 1)), (*before, 1, *after))
    return x


@KERNELS.register("amax")
def _amax(x: Tensor, *, dims: Shape) -> Tensor:
    values = detached(x)
    peak = _largest(values, dims)
    peak = F.where(_largest(F.isnan(values), dims), F.constant(math.nan, peak.shape), peak)
    if not x.need_grad:
        return peak
    # Ties share the gradient. It reaches them through a term that is 0 even where `x` is infinite,
    # since `sign` passes gradients straight through.
    hits = F.equal(values, broadcast(peak, x.shape))
    carrier = F.div2(_sum(F.mul2(F.sign(x), hits), dims=dims), _sum(hits, dims=dims))
    return F.add2(peak, F.sub2(carrier, detached(carrier)))
