"""Reductions."""

from __future__ import annotations

from tensorcompat_torch.kernels.tables import KERNELS

KERNELS.update(
    sum=lambda x, dims: x.sum(dims, keepdim=True, dtype=None if x.is_floating_point() else x.dtype),
    mean=lambda x, dims: x.mean(dims, keepdim=True),
    amax=lambda x, dims: x.amax(dims, keepdim=True),
    amin=lambda x, dims: x.amin(dims, keepdim=True),
    any=lambda x, dims: x.any(dims, keepdim=True),
    all=lambda x, dims: x.all(dims, keepdim=True),
    softmax=lambda x, dim: x.softmax(dim),
    log_softmax=lambda x, dim: x.log_softmax(dim),
)
