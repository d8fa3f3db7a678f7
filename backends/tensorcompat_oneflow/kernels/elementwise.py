"""Elementwise kernels, and those that make tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import oneflow as flow

from tensorcompat.extend import KERNELS as CORE, Function, Shape, Tensor, dtypes, ops
from tensorcompat_oneflow.kernels.tables import BY_RULES, BY_RULES_FOR_SECOND, DTYPES, KERNELS

C = flow._C


def _constant(shape: Shape, value: float, dtype: Any, device: Any) -> Tensor:
    if _is_negative_zero(value):  # See `_keeping_sign`.
        return C.negative(_constant(shape, 0.0, dtype, device))
    return C.constant(shape, value, dtype=dtype, device=device)


def _as_tensors(a: Any, b: Any) -> tuple[Tensor, Tensor]:
    if not isinstance(a, flow.Tensor):
        return _constant((), a, b.dtype, b.device), b
    if not isinstance(b, flow.Tensor):
        return a, _constant((), b, a.dtype, a.device)
    return a, b


def _expanded(*xs: Tensor) -> list[Tensor]:
    """For native functions that do not broadcast, or whose gradients do not."""
    if all(x.shape == xs[0].shape for x in xs):
        return list(xs)
    shape = np.broadcast_shapes(*(tuple(x.shape) for x in xs))
    return [ops.broadcast_to(x, shape).contiguous() for x in xs]


def _floats_only(function: Function) -> Function:
    """Quirk: on integers these functions raise, or give float32."""
    return lambda x: function(x) if x.is_floating_point() else NotImplemented


def _is_negative_zero(x: Any) -> bool:
    return type(x) is float and x == 0 and math.copysign(1, x) < 0


def _keeping_sign(function: Function) -> Function:
    """Quirk: a cache takes -0.0 for 0.0, and whichever it saw first stands for both."""

    def kernel(a: Any, b: Any) -> Tensor:
        if _is_negative_zero(a):
            return C.negative(function(0.0, b))
        return C.negative(function(a, 0.0)) if _is_negative_zero(b) else function(a, b)

    return kernel


def _div(a: Any, b: Any) -> Tensor:
    # With a number first, the native function multiplies by a reciprocal, which rounds twice.
    return C.div(a, b) if isinstance(a, flow.Tensor) else C.div(*_as_tensors(a, b))


def _ordered(less: Function) -> Function:
    """Quirk: with a number first it calls `greater`, which at some shapes is True for NaN."""
    return lambda a, b: less(a, b) if isinstance(a, flow.Tensor) else less(*_as_tensors(a, b))


_SAME_NAME = (
    *("sub", "abs", "floor", "ceil", "round", "sqrt", "rsqrt", "reciprocal"),
    *("exp", "expm1", "log", "log1p", "log2", "log10", "erf"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("logical_and", "logical_or", "logical_not", "isnan", "isinf"),
    *("fmod", "relu", "sigmoid", "silu", "hardsigmoid"),
    *("asinh", "acosh", "atanh", "erfc", "erfinv", "lgamma", "isfinite", "logical_xor"),
)
KERNELS.update({name: getattr(C, name) for name in _SAME_NAME})
KERNELS.update(
    mul=_keeping_sign(C.mul),
    div=_keeping_sign(_div),
    neg=_floats_only(C.negative),
    sign=_floats_only(C.sign),
    square=_floats_only(C.square),
    relu6=_floats_only(lambda x: C.hardtanh(x, 0.0, 6.0)),
    eq=C.broadcast_equal,
    ne=C.not_equal,
    lt=_ordered(C.less),
    le=_ordered(C.less_equal),
    select=lambda a, b, condition: C.where(*_expanded(condition, a, b)),
    atan2=lambda a, b: C.atan2(*_expanded(a, b)),
    stop_gradient=flow.Tensor.detach,
    astype=lambda x, dtype: x.to(DTYPES[dtype]),
    # Quirk: the tanh form has float32 constants, and no second derivative.
    gelu=lambda x, approximate: C.gelu(x) if approximate == "none" else NotImplemented,
)
# Quirk: their second derivatives raise, but for pow, whose gradient is NaN at 0 ** 0.
BY_RULES.update(("atan2", "clamp", "fmod", "log10", "pow"))
# Quirk: the second derivative of log2 has a float32 constant, and the others leave the range.
BY_RULES.update(("log2", "atan", "sqrt", "reciprocal"))
# Only their values are tested.
BY_RULES.update(("asinh", "acosh", "atanh", "erfc", "erfinv", "lgamma"))
BY_RULES_FOR_SECOND.add("div")


@KERNELS.register("add")
def _add(a: Any, b: Any) -> Tensor:
    # Quirk: two int32 tensors are added in float32. Subtraction is exact.
    if isinstance(a, flow.Tensor) and a.dtype == flow.int32 and isinstance(b, flow.Tensor):
        return C.sub(a, C.mul(b, -1))
    return C.add(a, b)


@KERNELS.register("clamp")
def _clamp(x: Tensor, low: Any, high: Any) -> Tensor:
    # Quirk: a bound that is NaN is ignored.
    if any(isinstance(bound, flow.Tensor) or bound != bound for bound in (low, high)):
        return NotImplemented
    return C.clamp(x, low, high) if x.is_floating_point() else NotImplemented


@KERNELS.register("leaky_relu")
def _leaky_relu(x: Tensor, *, slope: float) -> Tensor:
    # Quirk: the slope is rounded to float32.
    return C.leaky_relu(x, slope) if x.dtype == flow.float32 else NotImplemented


@KERNELS.register("quotient")
def _quotient(a: Tensor, b: Tensor) -> Tensor:
    a, b = _expanded(a, b)
    # Quirk: the quotient passes through float64. What that loses is small enough to divide exactly.
    estimate = C.trunc_divide(a, b)
    if a.dtype == flow.int32:
        return estimate
    lost = C.sub(C.sub(a, C.fmod(a, b)), C.mul(estimate, b))
    return C.add(estimate, C.trunc_divide(lost, b))


def _with_zero_gradient(name: str) -> Function:
    """A decomposition that cuts the gradient, joined to its operands so that `backward` runs."""

    def kernel(*operands: Tensor) -> Tensor:
        out = CORE[name].decompose([x.detach() for x in operands], {})
        for x in operands:
            if x.requires_grad and flow.is_grad_enabled():
                out = C.add(out, C.mul(C.sign(x), 0.0))
        return out

    return kernel


KERNELS.update({name: _with_zero_gradient(name) for name in ("floor_divide", "trunc_divide")})


@KERNELS.register("pow")
def _pow(a: Any, b: Any) -> Tensor:
    if isinstance(b, float):
        return C.pow(a, b)
    a, b = _as_tensors(a, b)
    return C.pow(*_expanded(a, b)) if a.is_floating_point() else _integer_pow(a, b)


def _integer_pow(base: Tensor, exponent: Tensor) -> Tensor:
    """By repeated squaring. Quirk: the native function computes in floats."""
    negative = ops.lt(exponent, 0)
    power = ops.astype(ops.logical_or(ops.ge(exponent, 0), ops.eq(ops.abs(base), 1)), base.dtype)
    exponent = ops.where(negative, ops.remainder(exponent, 2), exponent)
    while ops.gt(exponent, 0).any().item():
        power = ops.where(ops.eq(ops.remainder(exponent, 2), 1), ops.mul(power, base), power)
        base, exponent = ops.square(base), ops.div(exponent, 2, rounding_mode="trunc")
    return power


@KERNELS.register("full")
def _full(like: Tensor, *, shape: Shape, value: float, dtype: str) -> Tensor:
    return _constant(shape, value, DTYPES[dtype], like.device)


@KERNELS.register("arange")
def _arange(like: Tensor, *, start: Any, end: Any, step: Any, length: int, dtype: str) -> Tensor:
    if length == 0:
        return C.constant((0,), 0, dtype=DTYPES[dtype], device=like.device)
    # Quirk: large bounds give a wrong length and junk values, so it only counts from 0.
    wide = flow.float64 if dtypes.is_float(dtype) else flow.int64
    counts = C.arange(0, length, 1, dtype=wide, device=like.device)
    values = counts if start == 0 and step == 1 else C.add(C.mul(counts, step), start)
    return values.to(DTYPES[dtype])
