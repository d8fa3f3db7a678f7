"""Reductions and softmax. OneFlow's `sum` adds pairwise, and so is accurate at any length."""

from __future__ import annotations

import math
from typing import Any

import oneflow as flow

from tensorcompat.extend import Function, Shape, Tensor
from tensorcompat_oneflow.kernels.tables import BY_RULES, KERNELS

# The most terms that a running sum may have before it loses a digit.
_RUNNING_SUM_LIMIT = 512

KERNELS.update(
    sum=lambda x, dims: flow._C.reduce_sum(x, dims, True).to(x.dtype),
    mean=lambda x, dims: flow._C.reduce_mean(x, dims, True),
    any=lambda x, dims: flow._C.reduce_any(x, dims, True),
    all=lambda x, dims: flow._C.reduce_all(x, dims, True),
)
BY_RULES.update(("amax", "cumsum"))


@KERNELS.register("amax")
def _amax(x: Tensor, *, dims: Shape) -> Tensor:
    peak = flow._C.reduce_max(x, dims, True)
    if not x.is_floating_point():
        return peak
    # Quirk: NaN is dropped, and the search starts from the lowest finite number.
    peak = flow._C.masked_fill(peak, flow._C.reduce_all(x == -math.inf, dims, True), -math.inf)
    return flow._C.masked_fill(peak, flow._C.reduce_any(x != x, dims, True), math.nan)


@KERNELS.register("cumsum")
def _cumsum(x: Tensor, *, dim: int) -> Tensor:
    # Quirk: the running sum is kept in the dtype of the result.
    wide = x.to(flow.float64 if x.is_floating_point() else flow.int64)
    return flow._C.cumsum(wide, dim).to(x.dtype)


@KERNELS.register("cumprod")
def _cumprod(x: Tensor, *, dim: int) -> Any:
    # Its gradient divides by each factor.
    if x.requires_grad or not x.is_floating_point():
        return NotImplemented
    return flow._C.cumprod(x.double(), dim).to(x.dtype)


def _in_float64(native: Function) -> Function:
    """Quirk: in float32, softmax turns NaN into numbers. In any dtype, it keeps a running sum."""

    def kernel(x: Tensor, *, dim: int) -> Any:
        if x.dtype == flow.float32:
            return native(x.double(), dim).float()
        return native(x, dim) if x.shape[dim] <= _RUNNING_SUM_LIMIT else NotImplemented

    return kernel


KERNELS.update(softmax=_in_float64(flow._C.softmax), log_softmax=_in_float64(flow._C.log_softmax))
