"""Reductions and products."""

from __future__ import annotations

import oneflow as flow

from tensorcompat.extend import Shape, Tensor
from tensorcompat_oneflow.kernels.tables import KERNELS


@KERNELS.register("sum")
def _sum(x: Tensor, *, dims: Shape) -> Tensor:
    return flow.sum(x, dims, keepdim=True).to(x.dtype)


@KERNELS.register("matmul")
def _matmul(a: Tensor, b: Tensor) -> Tensor:
    return flow.matmul(a, b)
