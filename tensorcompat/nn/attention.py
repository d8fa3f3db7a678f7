"""Multi-head attention."""

from __future__ import annotations

import math
from typing import Any

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Shape, Tensor
from tensorcompat.core.dtypes import DType
from tensorcompat.core.errors import ArgumentError
from tensorcompat.nn.dense import Linear, probability
from tensorcompat.nn.module import Module
from tensorcompat.nn.state import Factory, checks_of


class MultiheadAttention(Module):
    """PyTorch's layer. In its masks, True marks what may not be attended to."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        with checks_of(self):
            make = Factory(device, dtype)
            self.embed_dim = width = checks.integer(embed_dim, "embed_dim", minimum=1)
            self.num_heads = checks.integer(num_heads, "num_heads", minimum=1)
            if width % num_heads:
                raise ArgumentError(f"num_heads must divide embed_dim {width}; got {num_heads}")
            self.head_dim = width // self.num_heads
            self.kdim = width if kdim is None else checks.integer(kdim, "kdim", minimum=1)
            self.vdim = width if vdim is None else checks.integer(vdim, "vdim", minimum=1)
            self.dropout = probability(dropout, "dropout")
            self.add_zero_attn = checks.flag(add_zero_attn, "add_zero_attn")
            self.batch_first = checks.flag(batch_first, "batch_first")
            checks.flag(bias, "bias")
            checks.flag(add_bias_kv, "add_bias_kv")

        def xavier(rows: int, columns: int) -> Any:
            return make.uniform(rows, columns, fan=(rows + columns) / 6)

        joined = self.kdim == self.vdim == width
        self.q_proj_weight = None if joined else xavier(width, width)
        self.k_proj_weight = None if joined else xavier(width, self.kdim)
        self.v_proj_weight = None if joined else xavier(width, self.vdim)
        self.in_proj_weight = xavier(3 * width, width) if joined else None
        self.in_proj_bias = make.full(3 * width, value=0) if bias else None
        self.bias_k = make.normal(1, 1, width, std=width**-0.5) if add_bias_kv else None
        self.bias_v = make.normal(1, 1, width, std=width**-0.5) if add_bias_kv else None
        self.out_proj = Linear(width, width, bias, device, dtype)
        self.out_proj.bias = make.full(width, value=0) if bias else None

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and the attention weights or None. `is_causal` only describes `attn_mask`."""
        self._check(query, key, value)
        if is_causal and attn_mask is None:
            raise ArgumentError("MultiheadAttention: is_causal needs the causal attn_mask as well")
        batched = len(query.shape) == 3
        q, k, v = (self._heads(x) for x in self._project(query, key, value))
        mask = self._mask(attn_mask, key_padding_mask, q, k.shape[2], batched)
        k, v = self._extended(k, self.bias_k), self._extended(v, self.bias_v)
        added = (self.bias_k is not None) + self.add_zero_attn
        if mask is not None and added:
            mask = ops.pad(mask, (0, added))
        dropout = self.dropout if self.training else 0.0
        weights = None
        if need_weights:
            scores = ops.matmul(ops.mul(q, self.head_dim**-0.5), ops.transpose(k, 2, 3))
            scores = scores if mask is None else ops.add(scores, mask)
            weights = ops.dropout(ops.softmax(scores, -1), dropout)
            mixed = ops.matmul(weights, v)
            weights = ops.mean(weights, 1) if average_attn_weights else weights
            weights = weights if batched else ops.squeeze(weights, 0)
        else:
            mixed = ops.scaled_dot_product_attention(q, k, v, mask, dropout)
        order = (2, 0, 1, 3) if batched and not self.batch_first else (0, 2, 1, 3)
        return self.out_proj(ops.reshape(ops.permute(mixed, order), tuple(query.shape))), weights

    def _check(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        for name, x in (("query", query), ("key", key), ("value", value)):
            checks.tensor(x, name)
        q, k, v = tuple(query.shape), tuple(key.shape), tuple(value.shape)
        batch = 0 if self.batch_first else 1
        if (
            len(q) not in (2, 3)
            or not len(q) == len(k) == len(v)
            or (q[-1], k[-1], v[-1]) != (self.embed_dim, self.kdim, self.vdim)
            or k[:-1] != v[:-1]
            or (len(q) == 3 and q[batch] != k[batch])
        ):
            raise ArgumentError(
                "MultiheadAttention: query, key and value must have one batch size or none, the "
                f"widths {self.embed_dim}, {self.kdim} and {self.vdim}, and as many keys as "
                f"values; got shapes {q}, {k} and {v}"
            )

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> Any:
        joined, bias = self.in_proj_weight, self.in_proj_bias
        if joined is not None and query is key and key is value:
            return ops.chunk(ops.linear(query, joined, bias), 3, -1)
        separate = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        weights = separate if joined is None else ops.chunk(joined, 3)
        biases = (None, None, None) if bias is None else ops.chunk(bias, 3)
        return [
            ops.linear(*each) for each in zip((query, key, value), weights, biases, strict=True)
        ]

    def _heads(self, x: Tensor) -> Tensor:
        """`x` with the axes (batch, head, position, feature)."""
        order = (1, 2, 0, 3) if len(x.shape) == 3 and not self.batch_first else (0, 2, 1, 3)
        leading = tuple(x.shape)[:2] if len(x.shape) == 3 else (1, x.shape[0])
        return ops.permute(ops.reshape(x, (*leading, self.num_heads, self.head_dim)), order)

    def _extended(self, x: Tensor, learned: Tensor | None) -> Tensor:
        if learned is not None:
            shape = (self.num_heads, 1, self.head_dim)
            row = ops.broadcast_to(ops.reshape(learned, shape), (x.shape[0], *shape))
            x = ops.cat([x, row], 2)
        return ops.pad(x, (0, 0, 0, 1)) if self.add_zero_attn else x

    def _mask(
        self, attn_mask: Tensor, padding_mask: Tensor, q: Tensor, keys: int, batched: bool
    ) -> Tensor | None:
        """What to add to the scores, which have the axes (batch, head, query, key)."""
        batch, heads, queries, _ = q.shape
        mask = None
        if attn_mask is not None:
            shapes = [(queries, keys), (batch * heads, queries, keys)]
            mask = _additive(attn_mask, "attn_mask", shapes, q)
            if len(mask.shape) == 3:
                mask = ops.reshape(mask, (batch, heads, queries, keys))
        if padding_mask is not None:
            shapes = [(batch, keys) if batched else (keys,)]
            padding = _additive(padding_mask, "key_padding_mask", shapes, q)
            padding = ops.reshape(padding, (batch, 1, 1, keys))
            mask = padding if mask is None else ops.add(mask, padding)
        return mask


def _additive(mask: Tensor, name: str, shapes: list[Any], q: Tensor) -> Tensor:
    dtype, kind = checks.tensors(**{"query": q, name: mask})
    shape: Shape = tuple(mask.shape)
    fits = any(len(shape) == len(allowed) and shape == allowed for allowed in shapes)
    if not fits or not (kind == "bool" or dtypes.is_float(kind)):
        raise ArgumentError(
            f"MultiheadAttention: {name} must hold bools or floats in the shape "
            f"{' or '.join(map(str, shapes))}; got {kind} in {shape}"
        )
    if kind == "bool":
        return ops.where(mask, -math.inf, ops.zeros_like(mask, dtype=dtype))
    return ops.astype(mask, dtype)
