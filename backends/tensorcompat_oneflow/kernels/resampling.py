"""Interpolation and region pooling."""

from __future__ import annotations

from tensorcompat.extend import Tensor
from tensorcompat_oneflow.kernels.tables import KERNELS


@KERNELS.register("upper_bound")
def _upper_bound(x: Tensor, *, ceiling: int) -> int:
    return int(min(ceiling, x.numpy().max(initial=1)))
