"""Kernels that move values."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import MEMORY_LIMIT, Shape, Tensor
from tensorcompat_torch.kernels.tables import KERNELS, shortcut

KERNELS.update(
    reshape=lambda x, shape: x.reshape(shape),
    permute=lambda x, dims: x.permute(dims),
    broadcast_to=lambda x, shape: x.expand(shape),
    cat=lambda *parts, dim: torch.cat(parts, dim),
    narrow=lambda x, dim, start, length: x.narrow(dim, start, length),
    take=lambda x, index, dim: x.index_select(dim, index),
)


@KERNELS.register("put")
def _put(x: Tensor, index: Tensor, *, dim: int, length: int) -> Tensor:
    return x.new_zeros((*x.shape[:dim], length, *x.shape[dim + 1 :])).index_add(dim, index, x)


@KERNELS.register("pad_zeros")
def _pad_zeros(x: Tensor, *, dim: int, before: int, after: int) -> Tensor:
    return torch.constant_pad_nd(x, (0, 0) * (x.ndim - dim - 1) + (before, after))


@KERNELS.register("as_strided")
def _as_strided(flat: Tensor, *, size: Shape, stride: Shape, offset: int) -> Tensor:
    # as_strided reads storage, from the offset of the tensor that it is given. A compiler chooses
    # layouts itself, so there it gets a copy.
    tail = flat.contiguous()[offset:]
    return (tail.clone() if torch.compiler.is_compiling() else tail).as_strided(size, stride)


@KERNELS.register("unfold")
def _unfold(x: Tensor, *, dim: int, size: int, step: int, dilation: int) -> Tensor:
    windows = x.unfold(dim, dilation * (size - 1) + 1, step)
    return windows if dilation == 1 else windows[..., ::dilation]


@shortcut("unfold")
def _unfold_shortcut(x: Tensor, dim: int, size: int, step: int, dilation: int) -> Any:
    if type(dim) is type(size) is type(step) is type(dilation) is int and dilation == 1:
        windows = x.unfold(dim, size, step)
        # Windows that do not overlap are no larger than the input.
        if size <= step or torch.compiler.is_compiling() or windows.nbytes <= MEMORY_LIMIT:
            return windows
    return NotImplemented
