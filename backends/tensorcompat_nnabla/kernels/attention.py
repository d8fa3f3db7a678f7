"""Attention."""

from __future__ import annotations

import math
from typing import Any

from tensorcompat.extend import KERNELS as CORE, Tensor, ops
from tensorcompat_nnabla import functions as F
from tensorcompat_nnabla.kernels.channels import Channels
from tensorcompat_nnabla.kernels.elementwise import rebuilt
from tensorcompat_nnabla.kernels.movement import reshape
from tensorcompat_nnabla.kernels.reductions import (
    RUNNING_SUM_LIMIT,
    added,
    pieces,
    stretch,
)
from tensorcompat_nnabla.kernels.tables import KERNELS

_KEYS_AT_ONCE = 256


@KERNELS.register("attention")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    *,
    p: float,
    causal: bool,
    scale: float | None,
    grouped: bool,
) -> Any:
    """The plainest call needs no transposed copy of the keys, and no slices of the scores."""
    if (
        mask is not None
        or causal
        or grouped
        or query.ndim < 3
        or query.shape[:-2] != key.shape[:-2]
    ):
        return NotImplemented
    scaled = ops.mul(query, query.shape[-1] ** -0.5 if scale is None else scale)
    if key.shape[-2] <= RUNNING_SUM_LIMIT:
        return _weighted_mean(F.batch_matmul(scaled, key, transpose_b=True), value, p=p)
    blocks = _blocks(key, key.ndim - 2)
    return _over_blocks([F.batch_matmul(scaled, x, transpose_b=True) for x in blocks], value, p)


@KERNELS.register("weighted_mean")
def _weighted_mean(scores: Tensor, value: Tensor, *, p: float) -> Tensor:
    last = scores.ndim - 1
    if scores.shape[last] > RUNNING_SUM_LIMIT:
        return _over_blocks(_blocks(scores, last), value, p)
    # One more key, whose value is 0, takes all the weight of a query that may attend nowhere else.
    # Joining it on is several times faster than selecting rows.
    reachable = F.not_equal_scalar(scores, -math.inf).apply(need_grad=False)
    is_shut = F.equal_scalar(F.sum(reachable, last, keepdims=True), 0)
    weights = rebuilt(F.softmax(F.concatenate(scores, F.log(is_shut), axis=last), last))
    padded = CORE["pad_zeros"](value, dim=value.ndim - 2, before=0, after=1)
    return ops.matmul(ops.dropout(weights, p), padded)


def _blocks(x: Tensor, dim: int) -> list[Tensor]:
    """Stretches of keys. All but the last have the same length."""
    keys = x.shape[dim]
    return pieces(x, dim, math.ceil(keys / math.ceil(keys / _KEYS_AT_ONCE)))


def _over_blocks(scores: list[Tensor], value: Tensor, p: float) -> Tensor:
    """For many keys, over which softmax and a product would each keep a long running sum."""
    last, width = scores[0].ndim - 1, scores[0].shape[-1]
    top = _largest(F.concatenate(*(_largest(block) for block in scores), axis=last))
    shift = F.affine(F.reset_inf(top, 0), F.constant(-1, (1, width)), base_axis=last)
    sums, products = [], []
    for block, values in zip(scores, _blocks(value, value.ndim - 2), strict=True):
        weights = rebuilt(F.exp(F.add2(block, stretch(shift, last, 0, block.shape[-1]))))
        sums.append(F.sum(weights, last, keepdims=True))
        products.append(ops.matmul(ops.dropout(weights, p), values))
    divisors = added(sums)
    # A query that may attend nowhere has weights of 0, and is divided by 1.
    divisors = F.add2(divisors, F.equal_scalar(divisors, 0).apply(need_grad=False))
    return _scaled_rows(added(products), F.r_div_scalar(divisors, 1))


def _largest(x: Tensor) -> Tensor:
    """Of each row, without a gradient. Quirk: `max` would start its search from -1e8."""
    return F.max_pooling(x, (1, x.shape[-1])).apply(need_grad=False)


def _scaled_rows(x: Tensor, factors: Tensor) -> Tensor:
    rows = Channels.of(x, 1, factors.size) if factors.shape[:-1] == x.shape[:-1] else None
    if rows is None:
        return ops.mul(x, factors)
    return reshape(rows.affine(rows.arrange(x), factors), x.shape)
