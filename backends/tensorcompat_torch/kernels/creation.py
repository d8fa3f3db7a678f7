"""Kernels and shortcuts that make tensors."""

from __future__ import annotations

import math
from typing import Any

import torch

from tensorcompat.extend import MEMORY_LIMIT, Function, Tensor, dtypes, spaced_integers
from tensorcompat_torch.kernels.elementwise import fitted
from tensorcompat_torch.kernels.tables import (
    DTYPES,
    FLOATS,
    KERNELS,
    ONE,
    SHORTCUTS,
    are_ints,
    has_room,
    is_small_number,
    shortcut,
)


@KERNELS.register("full")
def _full(like: Tensor, *, shape: Any, value: float, dtype: str) -> Tensor:
    return like.new_full(shape, fitted(value, DTYPES[dtype]), dtype=DTYPES[dtype])


@KERNELS.register("arange")
def _arange(like: Tensor, *, start: Any, end: Any, step: Any, length: int, dtype: str) -> Tensor:
    return torch.arange(start, end, step, dtype=DTYPES[dtype], device=like.device)


@KERNELS.register("linspace")
def _linspace(like: Tensor, *, start: Any, end: Any, steps: int, dtype: str) -> Tensor:
    if not dtypes.is_float(dtype):
        # Quirk: integers are spaced in floats, so some come out one too low.
        counts = torch.arange(steps, device=like.device)
        return spaced_integers(counts, start, end).to(DTYPES[dtype])
    if any(isinstance(number, (torch.SymInt, torch.SymFloat)) for number in (start, end, steps)):
        return NotImplemented
    # Quirk: the distance between the ends overflows.
    if max(abs(start), abs(end)) > torch.finfo(DTYPES[dtype]).max / 2:
        halves = torch.linspace(start / 2, end / 2, steps, dtype=torch.float64, device=like.device)
        return (2 * halves).to(DTYPES[dtype])
    return torch.linspace(start, end, steps, dtype=DTYPES[dtype], device=like.device)


@KERNELS.register("eye")
def _eye(like: Tensor, *, rows: int, columns: int, dtype: str) -> Tensor:
    return torch.eye(rows, columns, dtype=DTYPES[dtype], device=like.device)


@KERNELS.register("hann_window")
def _hann_window(like: Tensor, *, length: int, periodic: bool, dtype: str) -> Tensor:
    if isinstance(length, torch.SymInt):
        return NotImplemented
    return torch.hann_window(length, periodic, dtype=DTYPES[dtype], device=like.device)


def _like_shortcut(native: Function) -> Function:
    def fill(
        x: Tensor, *, dtype: Any = None, backend: Any = None, device: Any = None, like: Any = None
    ) -> Any:
        if dtype is backend is device is like is None and has_room(x):
            return native(x, memory_format=torch.contiguous_format)
        return NotImplemented

    return fill


for _name in ("zeros_like", "ones_like"):
    shortcut(_name, FLOATS)(_like_shortcut(getattr(torch, _name)))


@shortcut("full_like", FLOATS)
def _full_like_shortcut(
    x: Tensor,
    fill_value: Any,
    *,
    dtype: Any = None,
    backend: Any = None,
    device: Any = None,
    like: Any = None,
) -> Any:
    if dtype is backend is device is like is None and has_room(x) and is_small_number(fill_value):
        return torch.full_like(x, fill_value, memory_format=torch.contiguous_format)
    return NotImplemented


def _has_plain_place(count: int, backend: Any, device: Any, like: Any) -> bool:
    is_plain = device is None and (backend is None or like is None)
    return is_plain and not torch.compiler.is_compiling() and 0 < 8 * count <= MEMORY_LIMIT


def _full_shortcut(
    size: Any,
    fill_value: Any,
    *,
    dtype: Any = None,
    backend: Any = None,
    device: Any = None,
    like: Any = None,
) -> Any:
    if dtype is not None or type(fill_value) is not float or not are_ints(size):
        return NotImplemented
    if not (
        _has_plain_place(math.prod(size), backend, device, like) and is_small_number(fill_value)
    ):
        return NotImplemented
    make = torch.full if like is None else like.new_full
    return make(size, fill_value, dtype=torch.float32)


def _sized_shortcut(value: float) -> Function:
    def fill(
        *size: Any, dtype: Any = None, backend: Any = None, device: Any = None, like: Any = None
    ) -> Any:
        sizes = size[0] if len(size) == 1 and type(size[0]) is not int else size
        if dtype is not None or not are_ints(sizes):
            return NotImplemented
        if not _has_plain_place(math.prod(sizes), backend, device, like):
            return NotImplemented
        return (torch.full if like is None else like.new_full)(sizes, value, dtype=torch.float32)

    return fill


def _arange_shortcut(
    start: Any = None,
    end: Any = None,
    step: Any = 1,
    *,
    dtype: Any = None,
    backend: Any = None,
    device: Any = None,
    like: Any = None,
) -> Any:
    is_plain = type(start) is int and step is ONE and end is dtype is None
    if is_plain and _has_plain_place(start, backend, device, like):
        return torch.arange(start, device=None if like is None else like.device)
    return NotImplemented


def _eye_shortcut(
    n: Any,
    m: Any = None,
    *,
    dtype: Any = None,
    backend: Any = None,
    device: Any = None,
    like: Any = None,
) -> Any:
    if type(n) is int and m is dtype is None and _has_plain_place(n * n, backend, device, like):
        return torch.eye(n, dtype=torch.float32, device=None if like is None else like.device)
    return NotImplemented


SHORTCUTS.update(full=_full_shortcut, arange=_arange_shortcut, eye=_eye_shortcut)
SHORTCUTS.update(zeros=_sized_shortcut(0.0), ones=_sized_shortcut(1.0))
