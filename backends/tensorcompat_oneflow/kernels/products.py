"""Matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np
import oneflow as flow

from tensorcompat.extend import Tensor, ops
from tensorcompat_oneflow.kernels.tables import KERNELS

# How many products of integers are held at once, unless the result itself has more elements.
_PRODUCTS_AT_ONCE = 2**22


@KERNELS.register("matmul")
def _matmul(a: Tensor, b: Tensor) -> Tensor:
    return flow._C.matmul(a, b) if a.is_floating_point() else _integer_matmul(a, b)


def _integer_matmul(a: Tensor, b: Tensor) -> Tensor:
    """Quirk: OneFlow multiplies integers as floats. This adds a stretch of terms at a time."""
    batch = np.broadcast_shapes(tuple(a.shape)[:-2], tuple(b.shape)[:-2])
    total = ops.zeros((*batch, a.shape[-2], b.shape[-1]), dtype=a.dtype, like=a)
    stretch = max(_PRODUCTS_AT_ONCE // total.numel(), 1)
    for left, right in zip(ops.split(a, stretch, -1), ops.split(b, stretch, -2), strict=True):
        products = ops.mul(ops.unsqueeze(left, -1), ops.unsqueeze(right, -3))
        total = ops.add(total, ops.sum(products, -2, dtype=a.dtype))
    return total


@KERNELS.register("linear")
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if len(x.shape) == 1 or not x.is_floating_point():
        return NotImplemented
    out = flow._C.matmul(x, weight, False, True)
    if bias is None:
        return out
    if out.requires_grad or (bias.requires_grad and flow.is_grad_enabled()):
        return flow._C.add(out, bias)
    return out.add_(bias)
