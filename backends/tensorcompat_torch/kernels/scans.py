"""Running products, extremes and sums of exponentials."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Tensor, derivative_order
from tensorcompat_torch.kernels.gathering import gather
from tensorcompat_torch.kernels.running_sums import (
    SINGLE_SUM,
    can_widen,
    gradient_drifts,
    in_float64,
    needs_gradient,
)
from tensorcompat_torch.kernels.tables import KERNELS, may_branch_on


def is_free(x: Tensor, dim: int) -> bool:
    """Whether a trace leaves this size open. A scan's decomposition would fix it."""
    return torch.compiler.is_compiling() and not (
        torch.fx.experimental.symbolic_shapes.has_static_value(x.shape[dim])
    )


def lie_within(sizes: Tensor, low: float, high: float) -> bool:
    """False also where the values cannot be read, and for NaN."""
    if not (may_branch_on(sizes) and sizes.numel()):
        return False
    lowest, highest = torch.stack(sizes.detach().aminmax()).tolist()
    return bool(low <= lowest and highest <= high)


@KERNELS.register("cumprod")
def _cumprod(x: Tensor, *, dim: int) -> Any:
    out = x.cumprod(dim, dtype=None if x.is_floating_point() else x.dtype)
    if not needs_gradient(x) or is_free(x, dim):
        return out
    # Quirk: the gradient divides products, which may have underflowed, by each factor.
    limits = torch.finfo(x.dtype)
    is_safe = derivative_order() == 0 and lie_within(out.abs(), limits.tiny**0.5, limits.max**0.5)
    return out if is_safe else NotImplemented


@KERNELS.register("logcumsumexp")
def _logcumsumexp(x: Tensor, *, dim: int) -> Any:
    if is_free(x, dim):
        return x.logcumsumexp(dim)
    if needs_gradient(x):
        # Quirk: the gradient subtracts the rounded result, and takes logarithms of the cotangents.
        is_safe = derivative_order() == 0 and can_widen(x) and lie_within(x, -1e6, 1e6)
        return in_float64(torch.logcumsumexp, x, dim) if is_safe else NotImplemented
    drifts = x.dtype == torch.float64 and SINGLE_SUM.is_passed(x, x.shape[dim])
    return NotImplemented if drifts else x.logcumsumexp(dim)


@KERNELS.register("running_extreme")
def _running_extreme(x: Tensor, *, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    values, indices = x.cummax(dim) if largest else x.cummin(dim)
    return gather(x, indices, dim=dim) if gradient_drifts(x, x.shape[dim]) else values, indices
