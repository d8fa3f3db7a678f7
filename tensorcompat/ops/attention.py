"""Attention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.facts import GivenDraws
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.core.tensors import asarray
from tensorcompat.ops.dropout import dropout_reference, dropout_with_draws, probability
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.ops.result_types import broadcast_shape

__all__ = ["scaled_dot_product_attention"]


def _attention_reference(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    if enable_gqa:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scale = 1 / math.sqrt(max(query.shape[-1], 1)) if scale is None else scale
    scores = (query * scale) @ np.swapaxes(key, -1, -2)
    if is_causal:
        attn_mask = np.tri(scores.shape[-2], scores.shape[-1], dtype=bool)
    if attn_mask is not None:
        scores = scores + (
            np.where(attn_mask, 0, -np.inf) if attn_mask.dtype == bool else attn_mask
        )
    top = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - top)
    weights = np.where(top == -np.inf, 0, weights / weights.sum(-1, keepdims=True))
    return np.asarray(dropout_reference(weights, dropout_p) @ value)


def _attention_type(
    query: TensorType, key: TensorType, value: TensorType, enable_gqa: bool, **_: Any
) -> TensorType:
    others = ((*x.shape[:-3], 1) if enable_gqa else x.shape[:-2] for x in (key, value))
    batch = broadcast_shape(query.shape[:-2], *others)
    return query.with_shape((*batch, query.shape[-2], value.shape[-1]))


def _attention_with_draws(
    draws: GivenDraws,
    query: Tensor,
    /,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    def attend(to: Tensor) -> Tensor:
        return ops.scaled_dot_product_attention(
            query, key, to, attn_mask, 0.0, is_causal, scale, enable_gqa
        )

    if dropout_p == 0:
        return attend(value)
    # Attention to an identity matrix gives the weights.
    *batch, length, _ = value.shape
    identity = ops.eye(length, dtype=dtype_of(value), like=value)
    weights = attend(ops.broadcast_to(identity, (*batch, length, length)))
    if enable_gqa:
        heads = np.arange(query.shape[-3]) // (query.shape[-3] // value.shape[-3])
        value = ops.index_select(value, -3, asarray(heads, like=value))
    return ops.matmul(dropout_with_draws(draws, weights, dropout_p), value)


@op(
    _attention_reference,
    result=_attention_type,
    aliases="none",
    is_random=lambda dropout_p, **_: dropout_p,
    with_draws=_attention_with_draws,
    without_dropout={"dropout_p": 0.0},
)
def scaled_dot_product_attention(
    query: Tensor,
    /,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(scale * query @ key.T + attn_mask) @ value`, over the last two axes.

    A bool mask is True where a query may attend. A query that may attend nowhere gives zeros.
    With `enable_gqa`, each head (axis -3) of `key` and `value` serves a run of heads of `query`.

    A NaN or infinity that `is_causal` hides from a query may or may not reach its result: torch's
    fused kernel, which serves inputs of 4 axes, skips some.

    >>> x = tc.zeros(2, 1)
    >>> tc.scaled_dot_product_attention(x, x, tc.asarray([[2.0], [4.0]]), is_causal=True)
    array([[2.],
           [3.]], dtype=float32)
    """
    checks.tensor(key, "key")
    checks.tensor(value, "value")
    checks.floats(query=query, key=key, value=value)
    dropout_p = probability(dropout_p, "dropout_p")
    is_causal = checks.flag(is_causal, "is_causal")
    enable_gqa = checks.flag(enable_gqa, "enable_gqa")
    scale = None if scale is None else float(checks.number(scale, "scale"))
    scores = _scores_shape(query, key, value, enable_gqa)
    if attn_mask is not None:
        if is_causal:
            raise ArgumentError("attn_mask must be None with is_causal; got a tensor")
        attn_mask = _checked_mask(attn_mask, query, scores)
    return _attention(
        query, key, value, attn_mask, p=dropout_p, causal=is_causal, scale=scale, grouped=enable_gqa
    )


def _scores_shape(query: Tensor, key: Tensor, value: Tensor, grouped: bool) -> Shape:
    """Checks the shapes against each other."""
    q, k, v = tuple(query.shape), tuple(key.shape), tuple(value.shape)

    def broken(rule: str) -> ArgumentError:
        return ArgumentError(f"{rule}; got query {q}, key {k} and value {v}")

    if min(len(q), len(k), len(v)) < 2 + grouped:
        raise broken(f"query, key and value must have at least {2 + grouped} axes")
    if q[-1] != k[-1]:
        raise broken("query and key must agree on the last axis")
    if k[-2] != v[-2]:
        raise broken("key and value must have the same length")
    if grouped and any(heads == 0 or q[-3] % heads != 0 for heads in (k[-3], v[-3])):
        raise broken("the heads of key and of value must divide those of query")
    key_batch, value_batch = ((*x[:-3], q[-3]) if grouped else x[:-2] for x in (k, v))
    checks.allocatable((*checks.broadcast(q[:-2], key_batch, value_batch), q[-2], v[-1]), query)
    return (*checks.broadcast(q[:-2], key_batch), q[-2], k[-2])


def _checked_mask(mask: Tensor, query: Tensor, scores: Shape) -> Tensor:
    """The mask with as many axes as the scores, and if it is a float, with their dtype."""
    dtype, found = checks.tensors(query=query, attn_mask=mask)
    mixed = dtypes.is_float(found) and backend_for(query).mixes_precision(query)
    if found not in ("bool", "float32", dtype) and not mixed:
        raise ArgumentError(f"attn_mask must be bool, float32 or of query's {dtype}; got {found}")
    shape = (1,) * (len(scores) - len(mask.shape)) + tuple(mask.shape)
    if len(shape) > len(scores) or any(
        size != 1 and size != full for size, full in zip(shape, scores, strict=True)
    ):
        raise ArgumentError(f"attn_mask must broadcast to {scores}; got {tuple(mask.shape)}")
    if len(mask.shape) != len(scores):
        mask = ops.reshape(mask, shape)
    return mask if found == "bool" or mixed else cast(mask, dtype)


def _repeat_heads(x: Tensor, heads: int) -> Tensor:
    *batch, own, length, width = x.shape
    if own == heads:
        return x
    repeated = ops.broadcast_to(ops.unsqueeze(x, -3), (*batch, own, heads // own, length, width))
    return ops.reshape(repeated, (*batch, heads, length, width))


def _causal_mask(scores: Tensor) -> Tensor:
    rows, columns = (ops.arange(size, like=scores) for size in tuple(scores.shape)[-2:])
    return ops.ge(ops.unsqueeze(rows, 1), columns)


@composite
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
) -> Tensor:
    if grouped:
        key, value = _repeat_heads(key, query.shape[-3]), _repeat_heads(value, query.shape[-3])
    if scale is None:
        scale = (query.shape[-1] or 1) ** -0.5
    scores = ops.matmul(ops.mul(query, scale), ops.transpose(key, -1, -2))
    if key.shape[-2] == 0:
        return ops.matmul(scores, value)
    if causal:
        mask = _causal_mask(scores)
    if mask is not None:
        if dtype_of(mask) == "bool":
            mask = cast(ops.where(mask, 0.0, -math.inf), dtype_of(scores))
        scores = ops.add(scores, mask)
    return _weighted_mean(scores, value, p=p)


@composite
def _weighted_mean(scores: Tensor, value: Tensor, *, p: float) -> Tensor:
    """`dropout(softmax(scores)) @ value`, where a row of nothing but -inf has weights of 0."""
    shut = ops.eq(ops.amax(ops.stop_gradient(scores), -1, keepdim=True), -math.inf)
    weights = ops.dropout(ops.softmax(ops.where(shut, 0.0, scores), -1), p)
    # A product, as weights of 0 would still pass on NaN from the values.
    return ops.mul(ops.matmul(weights, value), ops.logical_not(shut))
