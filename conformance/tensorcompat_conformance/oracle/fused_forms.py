"""Decompositions that round as the frameworks' fused kernels do, to find a gradient's spread."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager

import tensorcompat as tc
from tensorcompat.core.backend import Tensor
from tensorcompat.core.kernel import KERNELS
from tensorcompat.core.patching import replaced


def _weighted_mean(scores: Tensor, value: Tensor, *, p: float) -> Tensor:
    """Divides after the product with the values, as flash attention does.

    A score's gradient is then its weight times `cotangent @ value - cotangent @ out`. These two
    products are rounded apart, and so do not cancel even where one key has all the weight.
    """
    top = tc.amax(tc.stop_gradient(scores), -1, keepdim=True)
    shut = tc.eq(top, -math.inf)
    shifted = tc.where(shut, 0.0, tc.sub(scores, tc.where(shut, 0.0, top)))
    weights = tc.exp(shifted)
    out = tc.div(tc.matmul(tc.dropout(weights, p), value), tc.sum(weights, -1, keepdim=True))
    return tc.mul(out, tc.logical_not(shut))


def in_use() -> AbstractContextManager[None]:
    return replaced(KERNELS["weighted_mean"], "decomposition", _weighted_mean)
