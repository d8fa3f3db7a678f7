"""Attention."""

from __future__ import annotations

import math

import nnabla.functions as F

from tensorcompat.extend import KERNELS as CORE, Tensor, ops
from tensorcompat_nnabla.kernels.channels import Channels
from tensorcompat_nnabla.kernels.elementwise import rebuilt
from tensorcompat_nnabla.kernels.movement import reshape
from tensorcompat_nnabla.kernels.reductions import RUNNING_SUM_LIMIT, total
from tensorcompat_nnabla.kernels.tables import KERNELS


@KERNELS.register("weighted_mean")
def _weighted_mean(scores: Tensor, value: Tensor, *, p: float) -> Tensor:
    last = scores.ndim - 1
    # One more key, whose value is 0, takes all the weight of a query that may attend nowhere else.
    # Joining it on is several times faster than selecting rows.
    reachable = F.not_equal_scalar(scores, -math.inf).apply(need_grad=False)
    is_shut = F.equal_scalar(F.sum(reachable, last, keepdims=True), 0)
    weights = rebuilt(F.softmax(F.concatenate(scores, F.log(is_shut), axis=last), last))
    padded = CORE["pad_zeros"](value, dim=value.ndim - 2, before=0, after=1)
    out = ops.matmul(ops.dropout(weights, p), padded)
    if scores.shape[last] <= RUNNING_SUM_LIMIT:
        return out
    # The running sum in softmax makes a whole row err by one factor, which is undone here.
    return _scaled_rows(out, F.r_div_scalar(total(weights, dims=(last,)), 1))


def _scaled_rows(x: Tensor, factors: Tensor) -> Tensor:
    rows = Channels.of(x, 1, factors.size) if factors.shape[:-1] == x.shape[:-1] else None
    if rows is None:
        return ops.mul(x, factors)
    return reshape(rows.affine(rows.arrange(x), factors), x.shape)
