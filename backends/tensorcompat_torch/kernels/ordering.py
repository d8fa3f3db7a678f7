"""Kernels that rank values."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Tensor
from tensorcompat_torch.kernels.tables import KERNELS

KERNELS.update(
    argmax=lambda x, dims: x.argmax(dims[0], keepdim=True),
    argmin=lambda x, dims: x.argmin(dims[0], keepdim=True),
    argsort=lambda x, dim, descending: x.argsort(dim=dim, descending=descending, stable=True),
    sort=lambda x, dim, descending: x.sort(dim=dim, descending=descending, stable=True),
)


def _may_branch_on(x: Tensor) -> bool:
    """Whether the values are at hand, and no tracer would fix the branch that they select."""
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
    ) and (type(x) in (torch.Tensor, torch.nn.Parameter) and x.is_cpu)


@KERNELS.register("topk")
def _topk(x: Tensor, *, k: int, dim: int, largest: bool) -> Any:
    # torch.topk leaves the order of ties open. It is much faster than a sort, so it serves where
    # no two of its results, and of the value after them, are equal.
    if _may_branch_on(x) and k > 0:
        count = min(k + 1, x.shape[dim])
        values, indices = x.topk(count, dim, largest)
        earlier, later = values.narrow(dim, 0, count - 1), values.narrow(dim, 1, count - 1)
        if (earlier > later if largest else earlier < later).all():
            return values.narrow(dim, 0, k).contiguous(), indices.narrow(dim, 0, k).contiguous()
    indices = x.argsort(dim=dim, descending=largest, stable=True).narrow(dim, 0, k).contiguous()
    return x.gather(dim, indices), indices


@KERNELS.register("first_extreme")
def _first_extreme(x: Tensor, *, dim: int, largest: bool) -> Any:
    return x.max(dim, keepdim=True) if largest else x.min(dim, keepdim=True)


@KERNELS.register("kthvalue")
def _kthvalue(x: Tensor, *, dim: int, k: int) -> Any:
    if not _may_branch_on(x):
        return NotImplemented
    # torch leaves open which of equal values it picks.
    values, indices = x.kthvalue(k, dim, keepdim=True)
    return (values, indices) if ((x == values).sum(dim) == 1).all() else NotImplemented


@KERNELS.register("median")
def _median(x: Tensor, *, dim: int, skip_nan: bool) -> Any:
    # Only on the CPU does torch rank equal values by position, and there not a row of NaNs.
    if not _may_branch_on(x):
        return NotImplemented
    values, indices = (x.nanmedian if skip_nan else x.median)(dim, keepdim=True)
    return NotImplemented if skip_nan and values.isnan().any() else (values, indices)


KERNELS["overall_median"] = lambda x, skip_nan: x.nanmedian() if skip_nan else x.median()
