"""Linear maps, embeddings and attention."""

from __future__ import annotations

from typing import Any

from tensorcompat.porting.frontend import Number
from tensorcompat_torch.frontend.aten.table import Operand, Size, Value, Writer, translates


@translates("linear")
def _linear(g: Writer, x: Operand, weight: Operand, bias: Operand | None) -> Value:
    return g.linear(x, weight, bias)


@translates("matmul", "mm", "bmm")
def _matmul(g: Writer, x: Operand, other: Operand, *_: object) -> Value:
    return g.matmul(x, other)


@translates("embedding")
def _embedding(
    g: Writer, weight: Operand, x: Operand, padding_idx: int, by_frequency: bool, _sparse: bool
) -> Value:
    options: dict[str, Any] = {"padding_idx": padding_idx} if padding_idx >= 0 else {}
    if by_frequency:
        options["scale_grad_by_freq"] = True
    return g.embedding(x, weight, **options)


@translates("scaled_dot_product_attention")
def _attention(g: Writer, *args: Any, scale: Number | None, enable_gqa: bool) -> Value:
    query, key, value, mask, p, is_causal = args
    options = {"dropout_p": p, "is_causal": is_causal, "enable_gqa": enable_gqa}
    given = {
        name: setting for name, setting in options.items() if isinstance(setting, Size) or setting
    }
    return g.scaled_dot_product_attention(query, key, value, mask, scale=scale, **given)
