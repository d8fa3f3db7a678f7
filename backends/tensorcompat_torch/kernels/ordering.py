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
