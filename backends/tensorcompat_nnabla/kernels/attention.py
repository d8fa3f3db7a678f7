"""Attention."""

from __future__ import annotations

import math

import nnabla.functions as F

from tensorcompat.extend import Tensor, ops
from tensorcompat_nnabla.kernels.tables import KERNELS


@KERNELS.register("weighted_mean")
def _weighted_mean(scores: Tensor, value: Tensor, *, p: float) -> Tensor:
    # A condition that lacks the last axis picks whole rows, and spares a slow broadcast.
    reachable = F.not_equal_scalar(scores, -math.inf).apply(need_grad=False)
    is_open = F.greater_scalar(F.sum(reachable, scores.ndim - 1), 0)
    weights = ops.softmax(F.where(is_open, scores, F.constant(0, scores.shape)), -1)
    weights = F.where(is_open, weights, F.constant(0, scores.shape))
    return ops.matmul(ops.dropout(weights, p), value)
