"""Reductions."""

from __future__ import annotations

import math

import oneflow as flow

from tensorcompat.extend import Shape, Tensor
from tensorcompat_oneflow.kernels.tables import BY_RULES, KERNELS


@KERNELS.register("sum")
def _sum(x: Tensor, *, dims: Shape) -> Tensor:
    return flow.sum(x, dims, keepdim=True).to(x.dtype)


@KERNELS.register("amax")
def _amax(x: Tensor, *, dims: Shape) -> Tensor:
    peak = flow._C.reduce_max(x, dims, True)
    if not x.is_floating_point():
        return peak
    # Quirk: NaN is dropped, and the search starts from the lowest finite number.
    peak = flow._C.masked_fill(peak, flow._C.reduce_all(x == -math.inf, dims, True), -math.inf)
    return flow._C.masked_fill(peak, flow._C.reduce_any(x != x, dims, True), math.nan)


BY_RULES.add("amax")
