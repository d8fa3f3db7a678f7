"""Broadcasts whose native gradient stays accurate.

Quirk: that gradient is one running sum in float32. So an operand that needs a gradient, and is
repeated many times, is broadcast in short stages.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorcompat.extend import Shape, Tensor
from tensorcompat_nnabla.kernels.movement import broadcast, reshape, with_rank
from tensorcompat_nnabla.kernels.reductions import COTANGENT_SUM_LIMIT, resized, stretch
from tensorcompat_nnabla.kernels.tables import KERNELS


def _needs_stages(x: Tensor, shape: Shape) -> bool:
    return bool(x.need_grad and math.prod(shape) > COTANGENT_SUM_LIMIT * x.size)


def expanded_in_stages(x: Tensor, shape: Shape) -> Tensor:
    x = with_rank(x, len(shape))
    for dim in reversed(range(x.ndim)):
        if x.shape[dim] != shape[dim]:
            x = _repeated(x, dim, shape[dim])
    return x


def _repeated(x: Tensor, dim: int, size: int) -> Tensor:
    if size <= COTANGENT_SUM_LIMIT:
        return broadcast(x, resized(x, dim, size))
    # A block that divides the size spares a slice.
    divisors = (n for n in range(COTANGENT_SUM_LIMIT, 15, -1) if size % n == 0)
    block = next(divisors, COTANGENT_SUM_LIMIT)
    count = math.ceil(size / block)
    blocks = expanded_in_stages(reshape(x, resized(x, dim, 1, 1)), resized(x, dim, count, block))
    return stretch(reshape(blocks, resized(x, dim, count * block)), dim, 0, size)


@KERNELS.register("broadcast_to")
def _broadcast_to(x: Tensor, *, shape: Shape) -> Tensor:
    return expanded_in_stages(x, shape) if _needs_stages(x, shape) else broadcast(x, shape)


def expanded(*xs: Tensor) -> Sequence[Tensor]:
    """Each in the shape that they broadcast to."""
    if len(shapes := {x.shape for x in xs}) == 1:
        return xs
    shape = np.broadcast_shapes(*shapes)
    return [_broadcast_to(x, shape=shape) for x in xs]


def staged(a: Tensor, b: Tensor) -> Sequence[Tensor]:
    """For a function that does its own broadcasting: only those that need stages are expanded."""
    if a.shape == b.shape:
        return a, b
    shape = np.broadcast_shapes(a.shape, b.shape)
    return [expanded_in_stages(x, shape) if _needs_stages(x, shape) else x for x in (a, b)]
