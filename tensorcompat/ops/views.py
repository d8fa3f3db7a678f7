"""Strided views and sliding windows."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.sizes.symbolic import larger
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.movement import (
    move_axis,
    narrow,
    pad_zeros,
    part_of,
    put,
    resized,
    take_table,
)
from tensorcompat.ops.operands import constant, refuse_bool
from tensorcompat.ops.result_types import listed

__all__ = ["as_strided", "overlap_add", "unfold"]


def _as_strided_reference(
    x: Array, size: Sequence[int], stride: Sequence[int], storage_offset: int = 0
) -> Array:
    flat = x.reshape(-1)
    picked = [flat[storage_offset + int(np.dot(index, stride))] for index in np.ndindex(*size)]
    return np.array(picked, x.dtype).reshape(size)


def _as_strided_type(x: TensorType, size: Any, **_: Any) -> TensorType:
    return x.with_shape(listed(size))


@op(
    _as_strided_reference,
    result=_as_strided_type,
    aliases="first",
    moves="picks",
    sized_by=["size"],
)
def as_strided(
    x: Tensor, /, size: Sequence[int], stride: Sequence[int], storage_offset: int = 0
) -> Tensor:
    """A view of the elements of `x` in row-major order, whatever its layout in memory.

    Bounds are checked. Overlapping reads add their gradients.

    >>> tc.as_strided(tc.asarray([0, 1, 2, 3, 4]), (2, 2), (2, 1), 1)
    array([[1, 2],
           [3, 4]])
    """
    checks.tensor(x)
    sizes = checks.integers(size, "size", minimum=0)
    steps = checks.integers(stride, "stride", minimum=0)
    offset = checks.integer(storage_offset, "storage_offset", minimum=0)
    if len(sizes) != len(steps):
        raise ArgumentError(f"size and stride must have the same length; got {sizes} and {steps}")
    checks.allocatable(sizes, x)
    flat = ops.reshape(x, (-1,))
    if any(length == 0 for length in sizes):
        return ops.reshape(narrow(flat, dim=0, start=0, length=0), sizes)
    last = offset + sum((length - 1) * step for length, step in zip(sizes, steps, strict=True))
    if last >= flat.shape[0]:
        raise ArgumentError(
            f"the view must stay within the input's {flat.shape[0]} elements; size {sizes}, "
            f"stride {steps} and storage_offset {offset} reach index {last}"
        )
    # The stride of an axis of size 1 is never used, and may be too large for a framework.
    steps = tuple(0 if length == 1 else step for length, step in zip(sizes, steps, strict=True))
    return _as_strided(flat, size=sizes, stride=steps, offset=offset)


def _positions(size: Shape, stride: Shape, offset: int = 0) -> Array:
    table = np.array(offset, np.int64)
    for length, step in zip(size, stride, strict=True):
        table = table[..., None] + np.arange(length) * step
    return table


@composite
def _as_strided(flat: Tensor, *, size: Shape, stride: Shape, offset: int) -> Tensor:
    return take_table(flat, _positions(size, stride, offset), 0)


def _unfold_reference(x: Array, dim: int, size: int, step: int, dilation: int = 1) -> Array:
    if x.ndim == 0:
        return x.reshape(1)[:size]
    along_last = np.moveaxis(x, dim, -1)
    span = dilation * (size - 1) + 1 if size else 0
    starts = range(0, x.shape[dim] - span + 1, step)
    windows = [along_last[..., start : start + span : dilation] for start in starts]
    return np.stack(windows, dim % x.ndim)


def _unfold_type(x: TensorType, dim: int, size: Any, step: Any, dilation: Any) -> TensorType:
    if x.ndim:
        span = larger((size - 1) * dilation + 1, 0)
        x = x.resized(dim, (x.shape[dim] - span) // step + 1)
    return x.with_shape((*x.shape, size))


@op(_unfold_reference, result=_unfold_type, aliases="first", moves="picks", sized_by=["size"])
def unfold(x: Tensor, /, dim: int, size: int, step: int, dilation: int = 1) -> Tensor:
    """Sliding windows along `dim`, as `Tensor.unfold`. A new last axis holds each window.

    A window takes `size` elements that lie `dilation` apart, and one starts every `step`.

    >>> tc.unfold(tc.asarray([0, 1, 2, 3, 4]), 0, 2, 2, dilation=2)
    array([[0, 2],
           [2, 4]])
    """
    checks.tensor(x)
    shape = tuple(x.shape)
    dim = checks.axis(dim, len(shape))
    size = checks.integer(size, "size", minimum=0)
    step = checks.integer(step, "step", minimum=1)
    dilation = checks.integer(dilation, "dilation", minimum=1)
    length = shape[dim] if shape else 1
    span = window_span(size, dilation)
    if span > length:
        raise ArgumentError(
            f"a window must fit in the {length} elements of axis {dim}; "
            f"size {size} with dilation {dilation} spans {span}"
        )
    if not shape:
        return narrow(ops.reshape(x, (1,)), dim=0, start=0, length=size)
    count = (length - span) // step + 1
    result_shape = (*resized(shape, dim, count), size)
    checks.allocatable(result_shape, x)
    if math.prod(result_shape) == 0:
        return ops.reshape(narrow(x, dim=dim, start=0, length=0), result_shape)
    return _unfold(x, dim=dim, size=size, step=step, dilation=dilation if size > 1 else 1)


def window_span(size: int, dilation: int) -> int:
    return dilation * (size - 1) + 1 if size > 0 else 0


def _blocks_in_window(size: int, step: int, dilation: int) -> int | None:
    """How many blocks of `step` a window spans, if slices of those beat a table of positions."""
    blocks = -(-size // step)
    return blocks if dilation == 1 and 8 <= step <= size and blocks <= 16 else None


def _with_length(x: Tensor, dim: int, length: int) -> Tensor:
    if length <= x.shape[dim]:
        return part_of(x, dim, 0, length)
    return pad_zeros(x, dim=dim, before=0, after=length - x.shape[dim])


@composite
def _unfold(x: Tensor, *, dim: int, size: int, step: int, dilation: int) -> Tensor:
    count = (x.shape[dim] - window_span(size, dilation)) // step + 1
    if (blocks := _blocks_in_window(size, step, dilation)) is None:
        windows = take_table(x, _positions((count, size), (step, dilation)), dim)
    else:
        rows = count + blocks - 1
        grid = ops.reshape(_with_length(x, dim, rows * step), resized(x.shape, dim, rows, step))
        parts = [part_of(grid, dim, block, count) for block in range(blocks)]
        parts[-1] = part_of(parts[-1], dim + 1, 0, size - (blocks - 1) * step)
        windows = ops.cat(parts, dim + 1)
    return move_axis(windows, dim + 1, -1)


def _overlap_add_reference(
    x: Array, dim: int, step: int, dilation: int = 1, *, length: int | None = None
) -> Array:
    windows = np.moveaxis(x, dim % (x.ndim - 1), -2)
    *batch, count, size = windows.shape
    if length is None:
        length = (count - 1) * step + (dilation * (size - 1) + 1 if size else 0) if count else 0
    out = np.zeros((*batch, length), x.dtype)
    for window in range(count):
        out[..., window * step + dilation * np.arange(size)] += windows[..., window, :]
    return np.moveaxis(out, -1, dim)


def _overlap_add_type(x: TensorType, dim: int, step: Any, dilation: Any, length: Any) -> TensorType:
    frames = x.resized(-1)
    if length is None:
        count, span = frames.shape[dim], larger((x.shape[-1] - 1) * dilation + 1, 0)
        length = (count - 1) * step + span if count > 0 else 0
    return frames.resized(dim, length)


@op(_overlap_add_reference, result=_overlap_add_type, aliases="first")
def overlap_add(
    x: Tensor, /, dim: int, step: int, dilation: int = 1, *, length: int | None = None
) -> Tensor:
    """Adds up overlapping windows: the adjoint of `unfold`.

    `x` has its windows along `dim`, and their elements on the last axis. `dim` counts the axes of
    the result. A `length` beyond the end of the last window adds zeros.

    >>> tc.overlap_add(tc.asarray([[1, 2], [10, 20]]), 0, 1, length=4)
    array([ 1, 12, 20,  0])
    """
    refuse_bool(checks.tensor(x))
    shape = tuple(x.shape)
    if len(shape) < 2:
        raise ArgumentError(f"input must have at least 2 axes; got shape {shape}")
    dim = checks.axis(dim, len(shape) - 1)
    step = checks.integer(step, "step", minimum=1)
    dilation = checks.integer(dilation, "dilation", minimum=1)
    count, size = shape[dim], shape[-1]
    reach = (count - 1) * step + window_span(size, dilation) if count > 0 else 0
    length = reach if length is None else checks.integer(length, "length", minimum=0)
    if length < reach:
        raise ArgumentError(
            f"length must be at least the {reach} that the windows span; got {length}"
        )
    checks.allocatable(resized(shape[:-1], dim, length), x)
    # A step or a dilation that is never taken may be too large for a framework.
    step, dilation = (step if count > 1 else 1), (dilation if size > 1 else 1)
    return _overlap_add(x, dim=dim, step=step, dilation=dilation, length=length)


@composite
def _overlap_add(x: Tensor, *, dim: int, step: int, dilation: int, length: int) -> Tensor:
    *shape, size = x.shape
    count = shape[dim]
    windows = move_axis(x, -1, dim + 1)
    if (blocks := _blocks_in_window(size, step, dilation)) is None:
        entries = ops.reshape(windows, resized(shape, dim, count * size))
        positions = _positions((count, size), (step, dilation)).reshape(-1)
        return put(entries, constant(positions, x, "int64"), dim=dim, length=length)
    shifted = (
        pad_zeros(
            _with_length(part, dim + 1, step), dim=dim, before=block, after=blocks - 1 - block
        )
        for block, part in enumerate(ops.split(windows, step, dim + 1))
    )
    return _with_length(ops.flatten(functools.reduce(ops.add, shifted), dim, dim + 1), dim, length)
