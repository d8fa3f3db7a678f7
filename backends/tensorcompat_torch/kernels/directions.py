"""Kernels that divide vectors by their lengths."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

from tensorcompat.extend import Shape, Tensor, derivative_order
from tensorcompat_torch.kernels.running_sums import SINGLE_SUM, VECTOR_OF_SUMS, needs_gradient
from tensorcompat_torch.kernels.scans import lie_within
from tensorcompat_torch.kernels.tables import KERNELS
from tensorcompat_torch.kinks import CONVENTIONS

_LIMIT = 2.0**40


def _has_right_norm(x: Tensor, dim: int, eps: float) -> bool:
    """Quirk: squares overflow or vanish, their sum is a running one, and zeros spoil the second
    derivative.
    """
    sums = VECTOR_OF_SUMS if dim == x.ndim - 1 and x.stride(dim) == 1 else SINGLE_SUM
    if x.dtype == torch.float16:  # It cannot hold `eps`.
        return False
    if derivative_order() > 0 or eps < 1 / _LIMIT or sums.is_passed(x, x.shape[dim]):
        return False
    return lie_within(x, -_LIMIT, _LIMIT)


@KERNELS.register("normalize")
def _normalize(x: Tensor, *, dims: Shape, order: float, eps: float) -> Any:
    if order != 2 or len(dims) != 1 or (needs_gradient(x) and CONVENTIONS["clamp_min"] != "usual"):
        return NotImplemented
    return F.normalize(x, 2.0, dims[0], eps) if _has_right_norm(x, dims[0], eps) else NotImplemented


@KERNELS.register("cosine_similarity")
def _cosine_similarity(
    x: Tensor, other: Tensor, *, dim: int, eps: float, torch_gradient: bool
) -> Any:
    # Quirk: a norm below `eps` still passes a gradient.
    if needs_gradient(x, other) and not torch_gradient:
        return NotImplemented
    is_right = _has_right_norm(x, dim, eps) and _has_right_norm(other, dim, eps)
    return torch.cosine_similarity(x, other, dim, eps) if is_right else NotImplemented
