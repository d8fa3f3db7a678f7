"""Dropout and random numbers."""

from __future__ import annotations

import oneflow as flow

from tensorcompat.extend import Shape, Tensor
from tensorcompat_oneflow.kernels.tables import KERNELS


@KERNELS.register("uniform")
def _uniform(like: Tensor, *, shape: Shape) -> Tensor:
    return flow._C.rand(shape, dtype=flow.float32, device=like.device)
