"""Kernels that move values."""

from __future__ import annotations

import math
from typing import Any

import torch

from tensorcompat.extend import Shape, Tensor
from tensorcompat_torch.kernels.gathering import put
from tensorcompat_torch.kernels.running_sums import gradient_drifts, in_float64, sum_drifts
from tensorcompat_torch.kernels.split_sums import partly_expanded
from tensorcompat_torch.kernels.tables import KERNELS, ONE, shortcut

KERNELS.update(
    reshape=lambda x, shape: x.reshape(shape),
    permute=lambda x, dims: x.permute(dims),
    broadcast_to=lambda x, shape: partly_expanded(x, shape).expand(shape),
    cat=lambda *parts, dim: torch.cat(parts, dim),
    narrow=lambda x, dim, start, length: x.narrow(dim, start, length),
    stack=lambda *parts, dim: torch.stack(parts, dim),
    split=lambda x, dim, sizes: x.split_with_sizes(sizes, dim),
    unbind=lambda x, dim: x.unbind(dim),
    tile=lambda x, counts: x.repeat(counts),
    flip=lambda x, dims: x.flip(dims),
    triangle=lambda x, diagonal, upper: x.triu(diagonal) if upper else x.tril(diagonal),
    diagonal=lambda x, offset, dim1, dim2: x.diagonal(offset, dim1, dim2),
    glu=lambda x, dim: torch.nn.functional.glu(x, dim),
)


@KERNELS.register("roll")
def _roll(x: Tensor, *, shifts: Shape, dims: Shape) -> Any:
    # Quirk: it raises for a shift below -2**62.
    if any(type(shift) is int and shift < -(2**62) for shift in shifts):
        return NotImplemented
    return x.roll(shifts, dims)


@KERNELS.register("pad_zeros")
def _pad_zeros(x: Tensor, *, dim: int, before: int, after: int) -> Tensor:
    return torch.constant_pad_nd(x, (0, 0) * (x.ndim - dim - 1) + (before, after))


@KERNELS.register("pad")
def _pad(x: Tensor, *, pads: tuple[tuple[int, int], ...], mode: str, value: float) -> Any:
    widths = [width for pair in pads[::-1] for width in pair]
    if mode == "constant":
        # The native call refuses a value that a cast would round, or rounds an int64.
        if x.is_floating_point():
            fits = abs(value) <= torch.finfo(x.dtype).max or abs(value) == float("inf")
        else:
            fits = abs(value) <= 2**53
        return torch.constant_pad_nd(x, widths, value) if fits else NotImplemented
    if len(pads) > 3 or x.dtype == torch.bool or x.numel() == 0:
        return NotImplemented
    if mode == "replicate" and gradient_drifts(x, math.prod([1 + sum(pair) for pair in pads])):
        return in_float64(_pad, x, pads=pads, mode=mode, value=value)
    batch, sizes = x.shape[: -len(pads)], x.shape[-len(pads) :]
    if len(batch) in (1, 2):
        return torch.nn.functional.pad(x, widths, mode)
    out = torch.nn.functional.pad(x.reshape(-1, *sizes), widths, mode)
    return out.reshape(*batch, *out.shape[1:])


@KERNELS.register("as_strided")
def _as_strided(flat: Tensor, *, size: Shape, stride: Shape, offset: int) -> Tensor:
    reach = 1 + sum((length - 1) * step for length, step in zip(size, stride, strict=True))
    if 0 not in size and gradient_drifts(flat, math.prod(size) // reach):
        return in_float64(_as_strided, flat, size=size, stride=stride, offset=offset)
    # as_strided reads storage, from the offset of the tensor that it is given. A compiler chooses
    # layouts itself, so there it gets a copy.
    tail = flat.contiguous()[offset:]
    return (tail.clone() if torch.compiler.is_compiling() else tail).as_strided(size, stride)


@KERNELS.register("unfold")
def _unfold(x: Tensor, *, dim: int, size: int, step: int, dilation: int) -> Tensor:
    if gradient_drifts(x, size // step) and gradient_drifts(x, (x.shape[dim] - size) // step):
        return in_float64(_unfold, x, dim=dim, size=size, step=step, dilation=dilation)
    # Quirk: a step that is never taken still becomes a stride, which can overflow.
    if type(step) is int and step >= 2**31:
        step = min(step, x.shape[dim])
    windows = x.unfold(dim, dilation * (size - 1) + 1, step)
    return windows if dilation == 1 else windows[..., ::dilation]


@KERNELS.register("overlap_add")
def _overlap_add(x: Tensor, *, dim: int, step: int, dilation: int, length: int) -> Tensor:
    count, size = x.shape[dim], x.shape[-1]
    if sum_drifts(x, size // step) and sum_drifts(x, count):
        return in_float64(_overlap_add, x, dim=dim, step=step, dilation=dilation, length=length)
    if dilation == 1 and x.is_floating_point() and x.numel() > 0:
        reach = (count - 1) * step + size
        shape = (*x.shape[:dim], reach, *x.shape[dim + 1 : -1])
        out = torch.ops.aten.unfold_backward(x, shape, dim, size, step)
        return _pad_zeros(out, dim=dim, before=0, after=length - reach) if length > reach else out
    starts = torch.arange(count, device=x.device)[:, None] * step
    positions = starts + torch.arange(size, device=x.device) * dilation
    entries = x.movedim(-1, dim + 1).flatten(dim, dim + 1)
    return put(entries, positions.flatten(), dim=dim, length=length)


@shortcut("unfold")
def _unfold_shortcut(x: Tensor, dim: int, size: int, step: int, dilation: int = 1) -> Any:
    # torch itself refuses what is no integer. Only a heavy overlap can outgrow the memory.
    if dilation is ONE and size <= 16 * step < 2**35:
        return x.unfold(dim, size, step)
    return NotImplemented
