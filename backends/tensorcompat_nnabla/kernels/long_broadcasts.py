"""Keeps the native gradient of a broadcast accurate.

Quirk: that gradient is one running sum in float32. So an operand that needs a gradient, and is
repeated many times, is broadcast in short stages before its kernel sees it.
"""

from __future__ import annotations

import math
from typing import Any

import nnabla as nn
import numpy as np

from tensorcompat.extend import Function, Shape, Tensor

# Importing `elementwise` registers the kernels that are wrapped below.
from tensorcompat_nnabla.kernels import elementwise  # noqa: F401
from tensorcompat_nnabla.kernels.movement import broadcast, reshape, with_rank
from tensorcompat_nnabla.kernels.reductions import RUNNING_SUM_LIMIT, resized, stretch
from tensorcompat_nnabla.kernels.tables import KERNELS


def _needs_stages(x: Any, shape: Shape) -> bool:
    return (
        isinstance(x, nn.Variable) and x.need_grad and math.prod(shape) > RUNNING_SUM_LIMIT * x.size
    )


def _in_stages(x: Tensor, shape: Shape) -> Tensor:
    x = with_rank(x, len(shape))
    for dim in reversed(range(x.ndim)):
        if x.shape[dim] != shape[dim]:
            x = _repeated(x, dim, shape[dim])
    return x


def _repeated(x: Tensor, dim: int, size: int) -> Tensor:
    if size <= RUNNING_SUM_LIMIT:
        return broadcast(x, resized(x, dim, size))
    # A block that divides the size spares a slice.
    block = next((n for n in range(RUNNING_SUM_LIMIT, 15, -1) if size % n == 0), RUNNING_SUM_LIMIT)
    count = math.ceil(size / block)
    blocks = _in_stages(reshape(x, resized(x, dim, 1, 1)), resized(x, dim, count, block))
    return stretch(reshape(blocks, resized(x, dim, count * block)), dim, 0, size)


def _staged(kernel: Function) -> Function:
    def staged(*operands: Any) -> Any:
        shapes = {x.shape for x in operands if isinstance(x, nn.Variable)}
        if len(shapes) == 1:
            return kernel(*operands)
        shape = np.broadcast_shapes(*shapes)
        return kernel(*(_in_stages(x, shape) if _needs_stages(x, shape) else x for x in operands))

    return staged


for _name in ("add", "sub", "mul", "div", "pow", "atan2", "fmod", "select"):
    KERNELS[_name] = _staged(KERNELS[_name])


@KERNELS.register("broadcast_to")
def _broadcast_to(x: Tensor, *, shape: Shape) -> Tensor:
    return _in_stages(x, shape) if _needs_stages(x, shape) else broadcast(x, shape)
