"""Attention."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch.nn.attention import SDPBackend
from torch.utils.checkpoint import checkpoint

from tensorcompat.extend import KERNELS as CORE, Tensor, derivative_order
from tensorcompat_torch.fused import needs_guard, twice_differentiable
from tensorcompat_torch.generators import in_own_stream
from tensorcompat_torch.kernels.running_sums import (
    GRADIENT_SUMS,
    SUMS_OVER_A_BATCH,
    exceeds,
    needs_gradient,
)
from tensorcompat_torch.kernels.tables import KERNELS, may_branch_on
from tensorcompat_torch.recording import is_saving

# Below it, half a rounding step is at most 16 times the dtype's epsilon.
_LARGEST_LOGSUMEXP = 64
_SCORES_AT_ONCE = 2**24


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
    query, scale = _scaled_early(query, causal, scale)
    return torch.nn.functional.scaled_dot_product_attention(
        query, key, value, mask, p, causal, scale=scale, enable_gqa=grouped
    )


def _scaled_early(query: Tensor, causal: bool, scale: float | None) -> tuple[Tensor, float | None]:
    """Quirk: the fused kernel scales the -inf of its causal mask too."""
    return (query * scale, 1.0) if causal and scale is not None and scale <= 0 else (query, scale)


def _is_full_cpu_call(query: Tensor) -> bool:
    """Whether it runs on the CPU, in float32 or float64."""
    return bool(query.is_cpu and query.element_size() >= 4 and not torch.is_autocast_enabled("cpu"))


def _is_fused(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, params: Mapping[str, Any]
) -> bool:
    choice = torch._fused_sdp_choice(
        query, key, value, mask, params["p"], params["causal"], enable_gqa=params["grouped"]
    )
    return bool(choice == SDPBackend.FLASH_ATTENTION.value)


def _fused_on_cpu(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, params: Mapping[str, Any]
) -> Any:
    """What `_native` would call, which also gives each row's logsumexp."""
    # From 2.14, torch also chooses this kernel for operands that lack the batch axis.
    if query.ndim < 4:
        query, key, value = query[None], key[None], value[None]
        mask = mask if mask is None or mask.ndim == 2 else mask[None]
        return [x[0] for x in _fused_on_cpu(query, key, value, mask, params)]
    if mask is not None and mask.dtype == torch.bool:
        mask = query.new_zeros(()).where(mask, -math.inf)
    query, scale = _scaled_early(query, params["causal"], params["scale"])
    return torch._scaled_dot_product_flash_attention_for_cpu(
        query, key, value, is_causal=params["causal"], attn_mask=mask, scale=scale
    )


def _unfused(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, params: Mapping[str, Any]
) -> Any:
    """The decomposition, on a few queries at a time, so that memory stays linear in the length."""
    queries, keys = query.shape[-2], key.shape[-2]
    # Pieces would tie a graph to its sizes, and torch.func refuses their checkpoints.
    if not may_branch_on(query):
        return NotImplemented
    rows = max(_SCORES_AT_ONCE // (math.prod(query.shape[:-2]) * keys), 1)
    if rows >= queries:
        return NotImplemented

    def attend(start: int) -> Tensor:
        stop, allowed = min(start + rows, queries), mask
        if params["causal"]:
            positions = torch.arange(max(stop, keys), device=query.device)
            allowed = positions[start:stop, None] >= positions[:keys]
        elif mask is not None and mask.shape[-2] > 1:
            allowed = mask[..., start:stop, :]
        operands = query[..., start:stop, :], key, value, allowed
        return CORE["attention"].decompose(operands, {**params, "causal": False})

    parts = [checkpoint(attend, start, use_reentrant=False) for start in range(0, queries, rows)]
    return torch.cat(parts, -2)


def _may_have_lost_nan(
    out: Tensor, query: Tensor, key: Tensor, mask: Tensor, scale: float | None
) -> bool:
    """Quirk: the fused kernel can take a row of NaN scores for a masked one, and give zeros."""
    # Such a row starts with 0, or with NaN where a value is not finite.
    if out.detach()[..., 0].abs().min().item() > 0:
        return False
    if mask is not None and mask.is_floating_point() and mask.isnan().any():
        return True
    # No score exceeds the product of these.
    dtype = torch.promote_types(query.dtype, torch.float32)
    lengths = [torch.linalg.vector_norm(x.detach(), dtype=dtype) for x in (query, key)]
    return not math.isfinite(lengths[0] * (1 if scale is None else scale) * lengths[1])


def _with_nan_restored(
    out: Tensor, query: Tensor, key: Tensor, mask: Tensor, params: Mapping[str, Any]
) -> Tensor:
    """The same quirk, without a branch: a row of zeros is NaN if its scores can be."""
    dtype = torch.promote_types(query.dtype, torch.float32)
    peaks = key.detach().abs().amax((-2, -1), keepdim=True).to(dtype)
    if params["grouped"]:
        peaks = peaks.repeat_interleave(query.shape[-3] // key.shape[-3], -3)
    scale = 1 if params["scale"] is None else params["scale"]
    bounds = query.detach().abs().sum(-1, keepdim=True, dtype=dtype) * scale * peaks
    is_suspect = ~bounds.isfinite()
    if mask is not None and mask.is_floating_point():
        is_suspect = is_suspect | mask.isnan().any(-1, keepdim=True)
    is_blank = ~(out.detach().abs() > 0).any(-1, keepdim=True)
    return out * torch.where(is_suspect & is_blank, math.nan, 1.0).to(out.dtype)


def _loses_digits(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> bool:
    """Quirk: it keeps running sums over the keys, and its gradient also over the queries."""
    is_thin = not (exceeds(query.shape[-2], 15) and exceeds(value.shape[-1], 15))
    if is_thin and GRADIENT_SUMS.is_passed(key, key.shape[-2]):
        return True
    if not needs_gradient(query, key, value):
        return False
    if GRADIENT_SUMS.is_passed(key, key.shape[-2], in_gradient=True):
        return True
    if SUMS_OVER_A_BATCH.is_passed(key, query.shape[-2], in_gradient=True):
        return True
    # Here the logsumexp cannot be watched. A program that is saved keeps its fused kernel, unless a
    # mask may add large numbers to its scores.
    is_additive = mask is not None and mask.is_floating_point()
    return not may_branch_on(query) and (is_additive or not is_saving())


@KERNELS.register("attention")
def _attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, **params: Any) -> Any:
    if params["p"] > 0:
        return in_own_stream(query.device, _attend, query, key, value, mask, **params)
    return _attend(query, key, value, mask, **params)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, **params: Any) -> Any:
    if derivative_order() > 1 or 0 in (query.numel(), key.numel(), value.numel()):
        return NotImplemented
    is_full = _is_full_cpu_call(query)
    if is_full and _loses_digits(query, key, value, mask):
        return _unfused(query, key, value, mask, params)
    is_watched = is_full and needs_gradient(query, key, value) and may_branch_on(query)
    if is_watched and _is_fused(query, key, value, mask, params):
        out, logsumexp = _fused_on_cpu(query, key, value, mask, params)
        # Quirk: the gradient subtracts the rounded logsumexp, which shows if that is large.
        if not logsumexp.abs().max() < _LARGEST_LOGSUMEXP:
            return _unfused(query, key, value, mask, params)
    else:
        out = _native(query, key, value, mask, **params)
    if not (out.is_cpu and may_branch_on(out)):
        out = _with_nan_restored(out, query, key, mask, params)
    elif _may_have_lost_nan(out, query, key, mask, params["scale"]):
        return _unfused(query, key, value, mask, params)
    # A fused kernel's dropout cannot be drawn again. The CPU has no such kernel.
    if needs_guard(out) and params["p"] == 0:
        operands = query, key, value, mask
        (out,) = twice_differentiable("attention", _native, [out], operands, params)
    return out
