"""Shortcuts for views and lookups, which cost less than their checks would."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from tensorcompat.extend import MEMORY_LIMIT, Function, Tensor, dtypes
from tensorcompat_torch.kernels.gathering import gather, scatter_add
from tensorcompat_torch.kernels.running_sums import gradient_drifts
from tensorcompat_torch.kernels.tables import (
    DTYPES,
    SHORTCUTS,
    are_ints,
    has_room,
    shortcut,
)


@shortcut("reshape")
def _reshape(x: Tensor, shape: Any) -> Any:
    return x.reshape(shape) if are_ints(shape) and 0 not in shape else NotImplemented


@shortcut("permute")
def _permute(x: Tensor, dims: Any) -> Any:
    return x.permute(dims) if are_ints(dims) else NotImplemented


@shortcut("transpose")
def _transpose(x: Tensor, dim0: Any, dim1: Any) -> Any:
    return x.transpose(dim0, dim1) if type(dim0) is type(dim1) is int else NotImplemented


@shortcut("flatten")
def _flatten(x: Tensor, start_dim: Any = 0, end_dim: Any = -1) -> Any:
    return (
        x.flatten(start_dim, end_dim) if type(start_dim) is type(end_dim) is int else NotImplemented
    )


@shortcut("unsqueeze")
def _unsqueeze(x: Tensor, dim: Any) -> Any:
    return x.unsqueeze(dim) if type(dim) is int else NotImplemented


@shortcut("squeeze")
def _squeeze(x: Tensor, dim: Any = None) -> Any:
    return x.squeeze(dim) if type(dim) is int else NotImplemented


@shortcut("chunk")
def _chunk(x: Tensor, chunks: Any, dim: Any = 0) -> Any:
    return (
        x.chunk(chunks, dim) if type(chunks) is type(dim) is int and x.numel() else NotImplemented
    )


@shortcut("unbind")
def _unbind(x: Tensor, dim: Any = 0) -> Any:
    return x.unbind(dim) if type(dim) is int else NotImplemented


@shortcut("broadcast_to")
def _broadcast_to(x: Tensor, size: Any) -> Any:
    # A size of 0 or -1 would hide how large the result is.
    if are_ints(size) and size and has_room(x) and min(size) > 0:
        if x.requires_grad and len(size) > 2:  # Its gradient may have a scattered sum.
            return NotImplemented
        return x.expand(size) if 8 * math.prod(size) <= MEMORY_LIMIT else NotImplemented
    return NotImplemented


@shortcut("diagonal")
def _diagonal(x: Tensor, offset: Any = 0, dim1: Any = 0, dim2: Any = 1) -> Any:
    is_plain = type(offset) is type(dim1) is type(dim2) is int and -(2**15) < offset < 2**15
    return x.diagonal(offset, dim1, dim2) if is_plain else NotImplemented


def _triangle(method: Function) -> Function:
    def triangle(x: Tensor, diagonal: Any = 0) -> Any:
        is_plain = type(diagonal) is int and -(2**15) < diagonal < 2**15
        return method(x, diagonal) if is_plain else NotImplemented

    return triangle


for _name in ("tril", "triu"):
    shortcut(_name)(_triangle(getattr(torch.Tensor, _name)))


_KNOWN_DTYPES = frozenset(DTYPES.values())


def _joining(native: Function) -> Function:
    def join(tensors: Sequence[Any], dim: Any = 0) -> Any:
        first = tensors[0]
        if type(dim) is not int or not has_room(first) or first.dtype not in _KNOWN_DTYPES:
            return NotImplemented
        size = 0
        for x in tensors:
            if type(x) is not type(first) or x.dtype is not first.dtype or x.device != first.device:
                return NotImplemented
            size += x.nbytes
        return native(tensors, dim) if size <= MEMORY_LIMIT else NotImplemented

    return join


SHORTCUTS.update(cat=_joining(torch.cat), stack=_joining(torch.stack))


@shortcut("flip")
def _flip(x: Tensor, dims: Any) -> Any:
    return x.flip(dims) if are_ints(dims) and dims and x.ndim else NotImplemented


@shortcut("roll")
def _roll(x: Tensor, shifts: Any, dims: Any = None) -> Any:
    # torch does not check the axis of an empty tensor.
    is_plain = (
        type(shifts) is type(dims) is int and has_room(x) and x.ndim and _is_plain_bound(shifts)
    )
    return x.roll(shifts, dims) if is_plain else NotImplemented


@shortcut("tile")
def _tile(x: Tensor, dims: Any) -> Any:
    return x.tile(dims) if are_ints(dims) and has_room(x, math.prod(dims)) else NotImplemented


@shortcut("pad")
def _pad(x: Tensor, pad: Any, mode: Any = "constant", value: Any = None) -> Any:
    is_plain = type(mode) is str and mode == "constant" and value is None and are_ints(pad)
    if not (is_plain and has_room(x) and pad and min(pad) >= 0):
        return NotImplemented
    growth = math.prod([1 + width for width in pad])
    return torch.constant_pad_nd(x, pad) if has_room(x, growth) else NotImplemented


@shortcut("as_strided")
def _as_strided(x: Tensor, size: Any, stride: Any, storage_offset: Any = 0) -> Any:
    # torch reads storage, and checks the bounds of that. A compiler chooses layouts itself.
    if torch.compiler.is_compiling() or not x.is_contiguous() or type(storage_offset) is not int:
        return NotImplemented
    last, count = storage_offset, 1
    for length, step in zip(size, stride, strict=True):
        if type(length) is not int or type(step) is not int or length < 1 or not 0 <= step < 2**31:
            return NotImplemented
        last += (length - 1) * step
        count *= length
    if storage_offset < 0 or last >= x.numel() or 8 * count > MEMORY_LIMIT:
        return NotImplemented
    if gradient_drifts(x, count // (last - storage_offset + 1)):
        return NotImplemented
    return (x.view(-1)[storage_offset:] if storage_offset else x).as_strided(size, stride)


def _is_plain_bound(bound: Any) -> bool:
    return bound is None or (type(bound) is int and -(2**48) < bound < 2**48)


def _is_basic(key: Any) -> bool:
    """Whether torch reads this key as NumPy does, and without copying."""
    has_ellipsis = False
    for part in key if type(key) is tuple else (key,):
        if type(part) is slice:
            step = part.step
            if not (_is_plain_bound(part.start) and _is_plain_bound(part.stop)):
                return False
            if step is not None and not (_is_plain_bound(step) and step > 0):
                return False
        elif part is Ellipsis and not has_ellipsis:
            has_ellipsis = True
        elif part is not None and type(part) is not int:
            return False
    return True


@shortcut("getitem")
def _getitem(x: Tensor, key: Any) -> Any:
    return x[key] if _is_basic(key) else NotImplemented


@shortcut("setitem")
def _setitem(x: Tensor, key: Any, value: Any) -> Any:
    is_alike = type(value) is type(x) and value.dtype == x.dtype and value.device == x.device
    is_small_number = type(value) in (int, float) and abs(value) <= 2**15
    if not ((is_alike or is_small_number) and _is_basic(key)):
        return NotImplemented
    out = x.clone(memory_format=torch.contiguous_format)
    out[key] = value
    return out


def _checks_bounds(x: Tensor, index: Any) -> bool:
    """Whether torch's kernel raises on a bad index, and the process can go on afterwards."""
    return (
        type(index) is torch.Tensor
        and type(x) in (torch.Tensor, torch.nn.Parameter)
        and not torch.compiler.is_compiling()
        and not torch._C._are_functorch_transforms_active()
        and x.is_cpu
        and index.is_cpu
        and x.numel() > 0
        and index.numel() > 0
    )


@shortcut("gather")
def _gather(x: Tensor, dim: Any, index: Any) -> Any:
    if not (type(dim) is int and _checks_bounds(x, index)):
        return NotImplemented
    return gather(x, index, dim=dim) if x.requires_grad else x.gather(dim, index)


@shortcut("scatter_add", dtypes.FLOATS)
def _scatter_add(x: Tensor, dim: Any, index: Any, src: Any) -> Any:
    # torch has no gradient for a `src` that is larger than the index.
    is_plain = type(dim) is int and type(src) is torch.Tensor and _checks_bounds(x, index)
    if is_plain and src.is_cpu and src.shape == index.shape:
        return scatter_add(x, index, src, dim=dim)
    return NotImplemented


@shortcut("index_select")
def _index_select(x: Tensor, dim: Any, index: Any) -> Any:
    if type(dim) is int and _checks_bounds(x, index) and not gradient_drifts(x, index.numel()):
        return x.index_select(dim, index)
    return NotImplemented


@shortcut("embedding", dtypes.INTEGERS)
def _embedding(
    x: Tensor, weight: Any, padding_idx: Any = None, *, scale_grad_by_freq: Any = False
) -> Any:
    is_plain = padding_idx is None and scale_grad_by_freq is False
    if is_plain and _checks_bounds(weight, x) and weight.dtype in (torch.float32, torch.float64):
        drifts = weight.requires_grad and gradient_drifts(weight, x.numel())
        return NotImplemented if drifts else torch.embedding(weight, x)
    return NotImplemented


@shortcut("one_hot", dtypes.INTEGERS)
def _one_hot(x: Tensor, num_classes: Any = -1) -> Any:
    # A trace would keep the count that its example has.
    if torch.jit.is_tracing() and type(num_classes) is int and num_classes == -1:
        return torch.nn.functional.one_hot(x.long())
    if type(num_classes) is int and _checks_bounds(x, x) and has_room(x, num_classes):
        return torch.nn.functional.one_hot(x.long(), num_classes)
    return NotImplemented
