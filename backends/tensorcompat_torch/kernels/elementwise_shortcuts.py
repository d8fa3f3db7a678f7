"""Shortcuts for the elementwise ops whose kernels cannot serve as shortcuts themselves."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import MOST_FLOAT32_TERMS, Function, Tensor
from tensorcompat_torch.kernels.elementwise import clamp_to_numbers
from tensorcompat_torch.kernels.tables import (
    DTYPES,
    FLOATS,
    ZERO,
    has_room,
    is_small_number,
    shortcut,
)

# No result of this many elements is too large to allocate.
_SMALL = 2**24


def _is_plain_operand(x: Tensor, other: Any) -> bool:
    """Whether no check could refuse `other` beside `x`, unless torch does too."""
    return type(other) in (float, int) or _is_plain_tensor(x, other)


def _is_plain_tensor(x: Tensor, other: Any) -> bool:
    # Comparing traced sizes would add guards.
    return (
        isinstance(other, torch.Tensor)
        and other.dtype is x.dtype
        and not torch.compiler.is_compiling()
        and (x.shape == other.shape or _broadcast_plainly(x, other))
    )


def _broadcast_plainly(x: Tensor, other: Tensor) -> bool:
    if x.numel() * other.numel() > _SMALL:
        return False
    # With three axes or more, the gradient may have a scattered sum.
    if not (x.requires_grad or other.requires_grad) or max(x.ndim, other.ndim) < 3:
        return True
    return bool(max(x.numel(), other.numel()) <= 2 * MOST_FLOAT32_TERMS)


def _binary_shortcut(method: Function) -> Function:
    return lambda x, other: method(x, other) if _is_plain_operand(x, other) else NotImplemented


def _scaling_shortcut(method: Function) -> Function:
    def scaled(x: Tensor, other: Any, *, alpha: Any = 1) -> Tensor:
        if type(alpha) not in (int, float) or not _is_plain_operand(x, other):
            return NotImplemented
        if alpha == 1:
            return method(x, other)
        # torch would round a number before it scales it, and that can overflow.
        if not isinstance(other, torch.Tensor):
            return NotImplemented
        return method(x, other, alpha=float(alpha))

    return scaled


for _name in ("mul", "eq", "ne", "lt", "le", "gt", "ge"):
    shortcut(_name, FLOATS)(_binary_shortcut(getattr(torch.Tensor, _name)))
for _name in ("add", "sub"):
    shortcut(_name, FLOATS)(_scaling_shortcut(getattr(torch.Tensor, _name)))


@shortcut("div", FLOATS)
def _div_shortcut(x: Tensor, other: Any, *, rounding_mode: Any = None) -> Tensor:
    return x.div(other) if rounding_mode is None and _is_plain_operand(x, other) else NotImplemented


def _tensors_shortcut(method: Function) -> Function:
    return lambda x, other: method(x, other) if _is_plain_tensor(x, other) else NotImplemented


for _name in ("maximum", "minimum", "logical_and", "logical_or", "logical_xor"):
    shortcut(_name)(_tensors_shortcut(getattr(torch.Tensor, _name)))


def _unary_shortcut(function: Function) -> Function:
    """Without the `inplace` that torch's function has."""
    return lambda x: function(x)


for _name in ("relu6", "silu", "hardswish", "selu"):
    shortcut(_name, FLOATS)(_unary_shortcut(getattr(torch.nn.functional, _name)))
shortcut("stop_gradient")(torch.Tensor.detach)
shortcut("round", FLOATS)(
    lambda x, *, decimals=0: x.round() if decimals is ZERO else NotImplemented
)


@shortcut("clamp", FLOATS)
def _clamp_shortcut(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    if torch.compiler.is_compiling():
        return NotImplemented
    is_plain = (min is None or is_small_number(min)) and (max is None or is_small_number(max))
    return clamp_to_numbers(x, min, max) if is_plain else NotImplemented


@shortcut("leaky_relu", FLOATS)
def _leaky_relu_shortcut(x: Tensor, negative_slope: Any = 0.01) -> Tensor:
    if torch.compiler.is_compiling() or not is_small_number(negative_slope):
        return NotImplemented
    return torch.nn.functional.leaky_relu(x, negative_slope)


_FLOAT_TARGETS = {key: DTYPES[name] for name in FLOATS for key in (name, DTYPES[name])}


@shortcut("astype")
def _astype_shortcut(x: Tensor, dtype: Any) -> Tensor:
    is_plain = type(dtype) in (str, torch.dtype) and dtype in _FLOAT_TARGETS
    return x.to(_FLOAT_TARGETS[dtype]) if is_plain else NotImplemented


@shortcut("glu", FLOATS)
def _glu_shortcut(x: Tensor, dim: Any = -1) -> Tensor:
    return torch.nn.functional.glu(x, dim) if type(dim) is int and has_room(x) else NotImplemented
