"""Causal attention written out, and multi-head self-attention with relative positions."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

import tensorcompat as tc


def causal_attention(query: Any, key: Any, value: Any, dropout: float = 0.0) -> Any:
    scores = tc.div(tc.matmul(query, tc.transpose(key, -1, -2)), math.sqrt(query.shape[-1]))
    future = tc.triu(tc.ones(tuple(scores.shape)[-2:], dtype="bool", like=scores), 1)
    weights = tc.softmax(tc.masked_fill(scores, future, -math.inf), -1)
    return tc.matmul(tc.dropout(weights, dropout), value)


def self_attention(x: Any, in_weight: Any, out_weight: Any, distance_bias: Any) -> Any:
    """`distance_bias` is (2 * reach + 1, heads). Distances beyond the reach share its ends."""
    batch, length, width = x.shape
    reach, heads = distance_bias.shape[0] // 2, distance_bias.shape[1]
    projected = tc.reshape(tc.linear(x, in_weight), (batch, length, 3, heads, -1))
    query, key, value = tc.unbind(tc.permute(projected, (2, 0, 3, 1, 4)))
    positions = tc.arange(length, like=x)
    distances = tc.clamp(tc.sub(positions, tc.unsqueeze(positions, 1)), -reach, reach)
    bias = tc.permute(tc.embedding(tc.add(distances, reach), distance_bias), (2, 0, 1))
    mixed = tc.scaled_dot_product_attention(query, key, value, attn_mask=bias)
    return tc.linear(tc.reshape(tc.transpose(mixed, 1, 2), (batch, length, width)), out_weight)


def main(backend: str = "numpy") -> None:
    rng = np.random.default_rng(0)
    shapes = ((1, 3, 4), (12, 4), (4, 4), (3, 2))
    x, *weights = (tc.asarray(rng.standard_normal(shape, "float32"), backend) for shape in shapes)
    print("causal:", tc.to_numpy(causal_attention(x, x, x, dropout=0.1)))
    print("relative:", tc.to_numpy(self_attention(x, *weights)))


if __name__ == "__main__":
    main(*sys.argv[1:])
