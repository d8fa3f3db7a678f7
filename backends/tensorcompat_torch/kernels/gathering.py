"""Reading and adding at the positions of an index.

Quirk: where a position repeats, the sum of what is added there, or of the gradients of what is read
there, is a running one.
"""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import MOST_FLOAT32_TERMS, Tensor
from tensorcompat_torch.kernels.running_sums import gradient_drifts, in_float64, sum_drifts
from tensorcompat_torch.kernels.tables import KERNELS, may_branch_on


def may_repeat_often(index: Tensor) -> bool:
    """`index` has one axis, and is within its bounds."""
    if not may_branch_on(index):
        return True
    return bool(index.bincount().max() > MOST_FLOAT32_TERMS)


@KERNELS.register("take")
def take(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    if not (gradient_drifts(x, index.shape[0]) and may_repeat_often(index)):
        return x.index_select(dim, index)
    if may_branch_on(x):  # A large table is widened only where it is read.
        used, index = index.unique(return_inverse=True)
        x = x.index_select(dim, used)
    return in_float64(torch.index_select, x, dim, index)


@KERNELS.register("put")
def put(x: Tensor, index: Tensor, *, dim: int, length: int) -> Tensor:
    def added(terms: Tensor) -> Tensor:
        zeros = terms.new_zeros((*x.shape[:dim], length, *x.shape[dim + 1 :]))
        return zeros.index_add(dim, index, terms)

    drifts = sum_drifts(x, index.shape[0]) and may_repeat_often(index)
    return in_float64(added, x) if drifts else added(x)


@KERNELS.register("take_at")
def _take_at(x: Tensor, *indices: Tensor) -> Any:
    return NotImplemented if gradient_drifts(x, indices[0].shape[0]) else x[indices]


@KERNELS.register("embedding")
def _embedding(weight: Tensor, index: Tensor, *, padding_idx: int | None) -> Any:
    if index.numel() == 0:  # Quirk: the second derivative raises.
        return NotImplemented
    if gradient_drifts(weight, index.shape[0]) and may_repeat_often(index):
        return NotImplemented
    return torch.embedding(weight, index, -1 if padding_idx is None else padding_idx)


@KERNELS.register("gather")
def gather(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    if gradient_drifts(x, index.size(dim)):
        return in_float64(torch.gather, x, dim, index)
    return x.gather(dim, index)


@KERNELS.register("scatter_add")
def scatter_add(x: Tensor, index: Tensor, src: Tensor, *, dim: int) -> Tensor:
    if sum_drifts(x, index.size(dim)) and src.dtype == x.dtype:
        return in_float64(torch.scatter_add, x, dim, index, src)
    return x.scatter_add(dim, index, src)
