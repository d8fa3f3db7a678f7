"""Elementwise kernels."""

from __future__ import annotations

import math
import operator
from typing import Any

import torch
import torch.nn.functional as F
from torch.autograd import forward_ad

from tensorcompat.extend import (
    ArgumentError,
    Function,
    Tensor,
    derivative_order,
    dtypes,
)
from tensorcompat_torch.kernels.running_sums import needs_gradient
from tensorcompat_torch.kernels.split_sums import broadcasting, partly_expanded
from tensorcompat_torch.kernels.tables import (
    DTYPES,
    FLOATS,
    KERNELS,
    has_values,
    may_branch_on,
    raising_if,
    shortcut,
)
from tensorcompat_torch.kinks import CONVENTIONS

_NUMERIC = (*FLOATS, *dtypes.INTEGERS)
_TO_FLOATS = (
    *("sqrt", "rsqrt", "reciprocal", "exp", "expm1", "log", "log1p", "log2", "log10", "erf"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "tanh", "sigmoid"),
    *("asinh", "acosh", "atanh", "erfc", "erfinv"),
)
_OF_ANY_DTYPE = ("sign", "square", "isnan", "isinf", "isfinite", "logical_not")
# The method skips the argument parser that the function goes through.
for _name in _OF_ANY_DTYPE:
    KERNELS[_name] = shortcut(_name)(getattr(torch.Tensor, _name))
# torch would turn integers into its default dtype, which a program can change.
for _name in _TO_FLOATS:
    KERNELS[_name] = shortcut(_name, FLOATS)(getattr(torch.Tensor, _name))
for _name in ("neg", "abs", "floor", "ceil", "trunc", "relu"):
    KERNELS[_name] = shortcut(_name, _NUMERIC)(getattr(torch.Tensor, _name))
for _name in ("relu6", "silu", "hardswish", "selu"):
    KERNELS[_name] = getattr(F, _name)
for _name in ("round", "maximum", "minimum", "remainder", "logical_xor"):
    KERNELS[_name] = getattr(torch, _name)
for _name in ("and", "or", "xor", "not", "left_shift", "right_shift"):
    KERNELS[f"bitwise_{_name}"] = getattr(torch, f"bitwise_{_name}")


def _squaring(native: Function) -> Function:
    """For a function whose gradient squares its operand, which float16 has no room for."""

    def kernel(x: Tensor, **params: Any) -> Any:
        if x.dtype == torch.float16 and needs_gradient(x):
            out = native(x.float(), **params)
            return out if out is NotImplemented else out.half()
        return native(x, **params)

    return kernel


def _atan2(a: Tensor, b: Tensor) -> Tensor:
    if not needs_gradient(a, b):
        return torch.atan2(a, b)
    # The gradient divides by the squares, which may vanish or overflow.
    size = torch.maximum(a.detach().abs(), b.detach().abs())
    size = torch.where((size > 0) & (size < math.inf), size, 1)
    return torch.atan2(a / size, b / size)


KERNELS.update(
    atan2=_atan2,
    asinh=_squaring(torch.asinh),
    acosh=_squaring(torch.acosh),
    add=broadcasting(operator.add),
    sub=broadcasting(operator.sub),
    mul=broadcasting(operator.mul),
    # `number / tensor` multiplies by the reciprocal, which rounds twice and can overflow.
    div=broadcasting(torch.div),
    # Quirk: torch.floor_divide has no gradient.
    floor_divide=lambda a, b: torch.div(a, b, rounding_mode="floor"),
    trunc_divide=lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    quotient=lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    eq=operator.eq,
    ne=operator.ne,
    lt=operator.lt,
    le=operator.le,
    logical_and=torch.logical_and,
    logical_or=torch.logical_or,
    select=lambda a, b, condition: torch.where(condition, a, b),
    masked_fill=lambda x, mask, value: x.masked_fill(mask, fitted(value, x.dtype)),
    astype=lambda x, dtype: x.to(DTYPES[dtype]),
    stop_gradient=torch.Tensor.detach,
    leaky_relu=lambda x, slope: F.leaky_relu(x, slope),
    elu=F.elu,
    hardtanh=lambda x, low, high: F.hardtanh(x, fitted(low, x.dtype), fitted(high, x.dtype)),
    nan_to_num=torch.nan_to_num,
)


def _hyperbolic(native: Function, from_halves: Function) -> Function:
    """Quirk: on the CPU, the vectorised kernels overflow a little before their results do."""

    def kernel(x: Tensor) -> Tensor:
        out = native(x)
        if x.dtype not in _EARLY_OVERFLOW or not x.is_cpu:
            return out
        # The sum is the quickest pass that shows an infinity.
        if may_branch_on(x) and math.isfinite(out.detach().sum()):
            return out
        is_high = x.abs() > _EARLY_OVERFLOW[x.dtype]
        return torch.where(
            is_high, from_halves(x.where(is_high, 0) / 2), native(x.where(~is_high, 0))
        )

    return kernel


_EARLY_OVERFLOW = {torch.float32: 88, torch.float64: 708}
KERNELS["sinh"] = shortcut("sinh", FLOATS)(
    _hyperbolic(torch.sinh, lambda x: 2 * x.sinh() * x.cosh())
)
KERNELS["cosh"] = shortcut("cosh", FLOATS)(_hyperbolic(torch.cosh, lambda x: 2 * x.cosh().square()))


@KERNELS.register("clamp")
def _clamp(x: Tensor, low: Any, high: Any) -> Any:
    if not isinstance(low, torch.Tensor) and not isinstance(high, torch.Tensor):
        return clamp_to_numbers(x, fitted(low, x.dtype), fitted(high, x.dtype))
    # Quirk: from 2.14, an element that lies on a bound shares its gradient with the bound.
    if CONVENTIONS["clamp.Tensor"] != "usual":
        return NotImplemented
    # Quirk: the gradients of two tensor bounds fail to broadcast.
    if low is not None and high is not None:
        return torch.clamp(*torch.broadcast_tensors(x, low, high))
    return x.clamp(low, high)


def _clamp_keeping_gradient(x: Tensor, low: Any, high: Any) -> Tensor:
    """Quirk: from 2.14, an element that lies on a bound gets no gradient."""
    if not x.is_floating_point() or _is_never_differentiated(x):
        return x.clamp(low, high)
    inside = x <= high if low is None else x >= low if high is None else (x >= low) & (x <= high)
    return torch.where(inside, x, x.detach().clamp(low, high))


def _is_never_differentiated(x: Tensor) -> bool:
    """A trace may be differentiated later, and forward mode needs no `requires_grad`."""
    if not has_values(x) or torch.jit.is_tracing() or needs_gradient(x):
        return False
    return forward_ad.unpack_dual(x).tangent is None


clamp_to_numbers: Function = (
    torch.Tensor.clamp if CONVENTIONS["clamp"] == "usual" else _clamp_keeping_gradient
)


def fitted(value: Any, dtype: torch.dtype) -> Any:
    """Quirk: torch refuses a number that a cast would round to infinity."""
    if not isinstance(value, float) or not dtype.is_floating_point:
        return value
    limits = torch.finfo(dtype)
    if not abs(value) > limits.max:
        return value
    # Up to half a step above the largest number, a cast rounds down to it.
    size = limits.max if abs(value) < limits.max * (1 + limits.eps / 4) else math.inf
    return size if value > 0 else -size


@KERNELS.register("refuse_where")
def _refuse_where(x: Tensor, bad: Tensor, *, rule: str) -> Tensor:
    if not may_branch_on(bad):
        # Compiled code has no checks of its own, so it must not divide by what is refused.
        return torch.where(bad, 1, x) + raising_if(bad, rule).to(x.dtype)
    if bad.any():
        raise ArgumentError(rule)
    return x


@KERNELS.register("pow")
def _pow(a: Any, b: Any) -> Tensor:
    are_tensors = isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor)
    if not (are_tensors and a.requires_grad and torch.is_grad_enabled()):
        return torch.pow(a, b)
    # Quirk: where the exponent is 0, the second derivative is NaN for a base at or near 0.
    is_flat = (b == 0) & (a >= 0) & (a < math.inf) if b.requires_grad else b == 0
    power = torch.pow(torch.where(is_flat, 1.0, a), b)
    if not b.requires_grad:
        return power
    # Quirk: the mixed second derivative is dropped there too.
    dropped = is_flat & (a > 0)
    logarithm = torch.where(dropped, b, 0.0) * torch.where(dropped, a, 1.0).log()
    return torch.where(dropped, logarithm.exp(), power)


@KERNELS.register("fmod")
def _fmod(a: Tensor, b: Tensor) -> Tensor:
    if not needs_gradient(b):
        return torch.fmod(a, b)
    # Quirk: the divisor's gradient is one too large where the quotient rounds up to an integer.
    negative = a < 0
    rest = torch.remainder(torch.where(negative, -a, a), b.abs())
    return torch.where(negative, -rest, rest)


@KERNELS.register("logaddexp")
@broadcasting
def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    # Quirk: its second derivative is NaN where the exponential of the difference overflows.
    return NotImplemented if derivative_order() > 0 else torch.logaddexp(a, b)


@KERNELS.register("prelu")
def _prelu(x: Tensor, weight: Tensor) -> Tensor:
    # Quirk: at 0, its second derivative takes the other side than its first.
    if derivative_order() > 0:
        return NotImplemented
    if x.ndim > 2 and needs_gradient(weight):
        slopes = weight.reshape(weight.numel(), *[1] * (x.ndim - 2))
        if partly_expanded(slopes, x.shape) is not slopes:
            return NotImplemented
    return F.prelu(x, weight)


# From here up, mish is the identity in float64.
_STRAIGHT_MISH = 20


@KERNELS.register("mish")
def _mish(x: Tensor) -> Tensor:
    if derivative_order() == 0:
        return F.mish(x)
    # Quirk: its second derivative is NaN where the exponential overflows.
    return torch.where(x > _STRAIGHT_MISH, x, F.mish(x.masked_fill(x > _STRAIGHT_MISH, 0)))


@KERNELS.register("gelu")
@_squaring
def _gelu(x: Tensor, *, approximate: str) -> Tensor:
    # Quirk: its second derivative squares the input, and is NaN where that overflows.
    return NotImplemented if derivative_order() > 1 else F.gelu(x, approximate=approximate)


@shortcut("hardsigmoid", FLOATS)
@KERNELS.register("hardsigmoid")
def _hardsigmoid(x: Tensor) -> Tensor:
    # Quirk: the native function has no second derivative.
    if x.requires_grad and torch.is_grad_enabled():
        return (F.hardtanh(x, -3.0, 3.0) + 3) / 6
    return F.hardsigmoid(x)


@KERNELS.register("softplus")
def _softplus(x: Tensor, *, beta: float, threshold: float) -> Tensor:
    # Quirk: below a high threshold, the native exponential overflows.
    # Its second derivative also cancels for large inputs.
    if abs(threshold) > 80 or derivative_order() > 0:
        return NotImplemented
    return F.softplus(x, beta, threshold)
