"""Searching and counting."""

from __future__ import annotations

import math
from typing import Any

import torch

from tensorcompat.extend import Tensor
from tensorcompat_torch.kernels.running_sums import needs_gradient
from tensorcompat_torch.kernels.tables import KERNELS, may_branch_on


@KERNELS.register("searchsorted")
def _searchsorted(rows: Tensor, values: Tensor, *, right: bool) -> Tensor:
    rows, values = rows.contiguous(), values.contiguous()
    if not rows.is_floating_point() or (may_branch_on(rows) and not rows[..., -1:].isnan().any()):
        return torch.searchsorted(rows, values, right=right)
    # Quirk: a search that meets a NaN goes on to the right of it.
    missing = rows.isnan()
    found = torch.searchsorted(rows.masked_fill(missing, math.inf), values, right=right)
    found = found.minimum(missing.logical_not().sum(-1, keepdim=True))
    return found.masked_fill(values.isnan(), rows.shape[-1]) if right else found


@KERNELS.register("runs")
def _runs(x: Tensor, *, sorts: bool) -> Any:
    # torch's functions have no gradient, and leave the order of NaNs open.
    if needs_gradient(x) or not may_branch_on(x) or x.isnan().any():
        return NotImplemented
    unique = torch.unique if sorts else torch.unique_consecutive
    return unique(x, return_inverse=True, return_counts=True)


@KERNELS.register("repeated_positions")
def _repeated_positions(counts: Tensor, *, length: int) -> Tensor:
    return torch.repeat_interleave(counts, output_size=length)


KERNELS.update(
    coordinates_of=lambda mask: NotImplemented if mask.is_meta else mask.nonzero(),
    count_bins=lambda bins, length: (
        bins.bincount(minlength=length) if may_branch_on(bins) else NotImplemented
    ),
    repeat_each=lambda x, dim, count: x.repeat_interleave(count, dim),
)
