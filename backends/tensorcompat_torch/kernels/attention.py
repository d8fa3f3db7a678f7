"""Attention."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Tensor, derivative_order
from tensorcompat_torch.fused import needs_guard, twice_differentiable
from tensorcompat_torch.kernels.tables import KERNELS


def _native(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    *,
    p: float,
    causal: bool,
    scale: float | None,
    grouped: bool,
) -> Tensor:
    if causal and scale is not None and scale <= 0:
        # Quirk: the fused kernel scales the -inf of its causal mask too.
        query, scale = query * scale, 1.0
    return torch.nn.functional.scaled_dot_product_attention(
        query, key, value, mask, p, causal, scale=scale, enable_gqa=grouped
    )


@KERNELS.register("attention")
def _attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, **params: Any) -> Any:
    if derivative_order() > 1 or 0 in (query.numel(), key.numel(), value.numel()):
        return NotImplemented
    out = _native(query, key, value, mask, **params)
    # A fused kernel's dropout cannot be drawn again. The CPU has no such kernel.
    if needs_guard(out) and params["p"] == 0:
        return twice_differentiable("attention", _native, [out], (query, key, value, mask), params)[
            0
        ]
    return out
