"""Kernels that slice, and that read index values."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import ArgumentError, Tensor, require_within
from tensorcompat_torch.kernels.tables import DTYPES, KERNELS, may_branch_on, raising_if

KERNELS.update(
    listed=lambda like, values, dtype: torch.tensor(
        values, dtype=DTYPES[dtype], device=like.device
    ),
    one_hot=lambda index, count: torch.nn.functional.one_hot(index, count),
)


@KERNELS.register("check_index")
def _check_index(index: Tensor, *, size: int, negative: bool, complaint: str) -> Tensor:
    if may_branch_on(index):
        lowest, highest = torch.stack(index.aminmax()).tolist()
        require_within(lowest, highest, size, negative, complaint)
        return index % size if lowest < 0 else index
    # Some of torch's kernels count a negative index from the end, or read another row's elements.
    outside = (index < (-size if negative else 0)) | (index >= size)
    index = index + raising_if(outside, complaint or "an index is out of bounds")
    return torch.where(index < 0, index + size, index) if negative else index


@KERNELS.register("nonzero")
def _nonzero(mask: Tensor) -> Tensor:
    if mask.is_meta:
        raise ArgumentError("a mask on the meta device has no values to give the result a shape")
    return mask.nonzero().squeeze(1)


@KERNELS.register("last_writer")
def _last_writer(index: Tensor, *, length: int) -> Tensor:
    writers = torch.arange(1, index.shape[0] + 1, device=index.device)
    return index.new_zeros(length).scatter_reduce(0, index, writers, "amax")


def _mirrored(bound: int | None) -> int | None:
    """The same place, counted in the reversed axis."""
    return None if bound is None else -1 - bound


def _along(dim: int, key: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * dim, key)


def _sliced(x: Tensor, dim: int, start: int | None, stop: int | None, step: int) -> Tensor:
    return x[_along(dim, slice(start, stop, step))]


@KERNELS.register("slice_axis")
def _slice_axis(x: Tensor, *, dim: int, start: int | None, stop: int | None, step: int) -> Tensor:
    if step > 0:
        return _sliced(x, dim, start, stop, step)
    if torch.compiler.is_compiling():
        return _sliced(x.flip(dim), dim, _mirrored(start), _mirrored(stop), -step)
    # Slicing first copies only the entries that are picked.
    picked = range(x.shape[dim])[start:stop:step]
    first, end = (picked[-1], picked[0] + 1) if picked else (0, 0)
    return _sliced(x, dim, first, end, -step).flip(dim)


@KERNELS.register("replace_slice")
def _replace_slice(
    x: Tensor, part: Tensor, *, dim: int, start: int | None, stop: int | None, step: int
) -> Any:
    if step < 0:
        start, stop = _mirrored(start), _mirrored(stop)
        return _replace_slice(x.flip(dim), part, dim=dim, start=start, stop=stop, step=-step).flip(
            dim
        )
    out = x.clone(memory_format=torch.contiguous_format)
    out[_along(dim, slice(start, stop, step))] = part
    return out
