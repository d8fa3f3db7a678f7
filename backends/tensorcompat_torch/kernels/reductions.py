"""Reductions and products."""

from __future__ import annotations

import torch

from tensorcompat_torch.kernels.tables import KERNELS

KERNELS.update(
    sum=lambda x, dims: x.sum(dims, keepdim=True, dtype=None if x.is_floating_point() else x.dtype),
    mean=lambda x, dims: x.mean(dims, keepdim=True),
    matmul=torch.matmul,
)
