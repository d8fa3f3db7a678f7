"""Attention."""

from __future__ import annotations

import math
from typing import Any

from tensorcompat.extend import Tensor, ops
from tensorcompat_oneflow.kernels.tables import KERNELS


@KERNELS.register("weighted_mean")
def _weighted_mean(scores: Tensor, value: Tensor, *, p: float) -> Any:
    # Looking for rows of -inf costs several times the softmax, and any such row leaves NaN in it.
    weights = ops.softmax(scores, -1)
    if math.isnan(weights.detach().sum().item()):
        return NotImplemented
    return ops.matmul(ops.dropout(weights, p), value)
