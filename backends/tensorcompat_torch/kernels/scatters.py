"""Writing and reducing at the positions of an index."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F

from tensorcompat.extend import Tensor, derivative_order
from tensorcompat_torch.kernels.gathering import may_repeat_often
from tensorcompat_torch.kernels.running_sums import (
    gradient_drifts,
    in_float64,
    needs_gradient,
    sum_drifts,
)
from tensorcompat_torch.kernels.scans import is_free
from tensorcompat_torch.kernels.tables import KERNELS, may_branch_on

KERNELS.update(
    scatter_number=lambda x, index, dim, value: x.scatter(dim, index, value),
    masked_scatter=lambda x, mask, source: x.masked_scatter(mask, source),
)


@KERNELS.register("scatter")
def _scatter(x: Tensor, index: Tensor, src: Tensor, *, dim: int, torch_gradient: bool) -> Tensor:
    writes_in_order = x.is_cpu and not torch.compiler.is_compiling()
    if writes_in_order and (torch_gradient or not needs_gradient(src)):
        return x.scatter(dim, index, src)
    # Quirk: a value that is overwritten gets a gradient. Here it is replaced by the last one.
    positions = torch.ones_like(index).cumsum(dim) - 1
    last = index.new_zeros(x.shape).scatter_reduce(dim, index, positions, "amax").gather(dim, index)
    winners = src.detach().gather(dim, last)
    if torch_gradient and needs_gradient(src):
        winners = winners + (src - src.detach()).nan_to_num(0.0)
    return x.scatter(dim, index, torch.where(last == positions, src, winners))


@KERNELS.register("scatter_reduce")
def _scatter_reduce(
    x: Tensor,
    index: Tensor,
    src: Tensor,
    *,
    dim: int,
    reduce: str,
    include_self: bool,
    torch_gradient: bool,
) -> Any:
    if reduce in ("sum", "mean") and sum_drifts(x, index.shape[dim]):
        return in_float64(
            torch.scatter_reduce, x, dim, index, src, reduce, include_self=include_self
        )
    if needs_gradient(x, src):
        # Quirk: the gradient divides the product, and the second one raises for two zeros.
        if reduce == "prod" and not is_free(index, dim):
            return NotImplemented
        # Quirk: an entry that is left out takes a share if it ties. NaN ties with nothing.
        if reduce in ("amax", "amin") and not (include_self or torch_gradient):
            x = x.scatter(dim, index, math.nan)
    return x.scatter_reduce(dim, index, src, reduce, include_self=include_self)


@KERNELS.register("embedding_bag")
def _embedding_bag(
    weight: Tensor,
    index: Tensor,
    bounds: Tensor,
    scales: Tensor | None,
    *,
    mode: str,
    padding_idx: int | None,
) -> Any:
    # Quirk: it has no second derivative, keeps running sums, and drops NaN from a maximum.
    if not (index.numel() and weight.numel()) or derivative_order() > 0:
        return NotImplemented
    can_look = may_branch_on(weight)
    if sum_drifts(weight, index.shape[0]) and (
        not can_look or sum_drifts(weight, int(bounds.diff().max()))
    ):
        return NotImplemented
    if gradient_drifts(weight, index.shape[0]) and may_repeat_often(index):
        return NotImplemented
    if mode == "max" and (not can_look or weight.detach()[index].isnan().any()):
        return NotImplemented
    return F.embedding_bag(
        index, weight, bounds[:-1], mode=mode, per_sample_weights=scales, padding_idx=padding_idx
    )
