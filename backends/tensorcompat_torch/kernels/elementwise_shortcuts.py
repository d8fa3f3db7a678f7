"""Shortcuts for the elementwise ops whose kernels cannot serve as shortcuts themselves."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Function, Tensor
from tensorcompat_torch.kernels.tables import FLOATS, ZERO, has_room, shortcut

# No result of this many elements is too large to allocate.
_SMALL = 2**24


def _is_plain_operand(x: Tensor, other: Any) -> bool:
    """Whether no check could refuse `other` beside `x`, unless torch does too."""
    if type(other) in (float, int):
        return True
    if not isinstance(other, torch.Tensor) or other.dtype != x.dtype:
        return False
    # Comparing traced sizes would add guards.
    return not torch.compiler.is_compiling() and (
        x.shape == other.shape or x.numel() * other.numel() <= _SMALL
    )


def _binary_shortcut(method: Function) -> Function:
    return lambda x, other: method(x, other) if _is_plain_operand(x, other) else NotImplemented


def _scaling_shortcut(method: Function) -> Function:
    def scaled(x: Tensor, other: Any, *, alpha: Any) -> Tensor:
        if type(alpha) not in (int, float) or not _is_plain_operand(x, other):
            return NotImplemented
        if alpha == 1:
            return method(x, other)
        # torch would round a number before it scales it, and that can overflow.
        return method(x, other, alpha=alpha) if isinstance(other, torch.Tensor) else NotImplemented

    return scaled


for _name in ("mul", "eq", "ne", "lt", "le", "gt", "ge"):
    shortcut(_name, FLOATS)(_binary_shortcut(getattr(torch.Tensor, _name)))
for _name in ("add", "sub"):
    shortcut(_name, FLOATS)(_scaling_shortcut(getattr(torch.Tensor, _name)))


@shortcut("div", FLOATS)
def _div_shortcut(x: Tensor, other: Any, *, rounding_mode: Any) -> Tensor:
    return x.div(other) if rounding_mode is None and _is_plain_operand(x, other) else NotImplemented


def _tensors_shortcut(method: Function) -> Function:
    def of_tensors(x: Tensor, other: Any) -> Tensor:
        is_plain = isinstance(other, torch.Tensor) and _is_plain_operand(x, other)
        return method(x, other) if is_plain else NotImplemented

    return of_tensors


for _name in ("maximum", "minimum", "logical_and", "logical_or"):
    shortcut(_name)(_tensors_shortcut(getattr(torch.Tensor, _name)))
shortcut("stop_gradient")(torch.Tensor.detach)
shortcut("round", FLOATS)(lambda x, decimals: x.round() if decimals is ZERO else NotImplemented)


def _is_small_number(value: Any) -> bool:
    """Whether each float dtype has the range for it."""
    return type(value) in (int, float) and bool(-(2**15) <= value <= 2**15)


@shortcut("clamp", FLOATS)
def _clamp_shortcut(x: Tensor, low: Any, high: Any) -> Tensor:
    if torch.compiler.is_compiling():
        return NotImplemented
    is_plain = (low is None or _is_small_number(low)) and (high is None or _is_small_number(high))
    return x.clamp(low, high) if is_plain else NotImplemented


def _filling_shortcut(default: int) -> Function:
    def fill(
        x: Tensor, value: Any = default, *, dtype: Any, backend: Any, device: Any, like: Any
    ) -> Any:
        if dtype is backend is device is like is None and has_room(x) and _is_small_number(value):
            return torch.full_like(x, value, memory_format=torch.contiguous_format)
        return NotImplemented

    return fill


for _name, _default in (("full_like", 0), ("zeros_like", 0), ("ones_like", 1)):
    shortcut(_name, FLOATS)(_filling_shortcut(_default))
