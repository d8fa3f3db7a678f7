"""Dropout and random numbers."""

from __future__ import annotations

import oneflow as flow

from tensorcompat.extend import Shape, Tensor
from tensorcompat_oneflow.kernels.tables import KERNELS


@KERNELS.register("uniform")
def _uniform(like: Tensor, *, shape: Shape) -> Tensor:
    return flow._C.rand(shape, dtype=flow.float32, device=like.device)


@KERNELS.register("dropout")
def _dropout(x: Tensor, *, p: float) -> Tensor:
    # Unlike the native dropout of `x`, a product has derivatives of every order.
    noise = flow._C.dropout(flow._C.constant(x.shape, 1, dtype=x.dtype, device=x.device), p, True)
    if x.dtype == flow.float64:  # Quirk: the scale is rounded to float32.
        noise = flow._C.mul(flow._C.sign(noise), 1 / (1 - p))
    return flow._C.mul(x, noise)
