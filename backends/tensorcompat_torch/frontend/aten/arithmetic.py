"""Elementwise arithmetic, rounding and bounds."""

from __future__ import annotations

import math
from typing import Any

from tensorcompat.porting.frontend import Number, TensorOrNumber
from tensorcompat_torch.frontend.aten.formulas import (
    as_tensor,
    is_exactly,
    length_of,
    paired,
    same_arguments,
    scaled,
)
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates
from tensorcompat_torch.kinks import CONVENTIONS

for _op in ("floor_divide", "remainder", "pow", "reciprocal", "square", "floor", "ceil"):
    same_arguments(_op)
same_arguments("fmod")
same_arguments("nan_to_num")
same_arguments("trunc", "trunc", "fix")
same_arguments("mul", "mul", "multiply")
same_arguments("div", "div", "divide", "true_divide")
same_arguments("neg", "neg", "negative")
same_arguments("abs", "abs", "absolute")
same_arguments("sign", "sign", "sgn")
same_arguments("round", "round", "special_round")
same_arguments("maximum", "maximum", "max.other")
same_arguments("minimum", "minimum", "min.other")


def _alpha(alpha: Number) -> dict[str, Number]:
    return {} if is_exactly(alpha, 1) else {"alpha": alpha}


@translates("add")
def _add(g: Writer, x: TensorOrNumber, other: TensorOrNumber, alpha: Number = 1) -> Value:
    return g.add(x, other, **_alpha(alpha))


@translates("sub", "subtract")
def _sub(g: Writer, x: TensorOrNumber, other: TensorOrNumber, alpha: Number = 1) -> Value:
    return g.sub(x, other, **_alpha(alpha))


@translates("rsub")
def _rsub(g: Writer, x: TensorOrNumber, other: TensorOrNumber, alpha: Number = 1) -> Value:
    return g.sub(other, x, **_alpha(alpha))


@translates("addcmul")
def _addcmul(g: Writer, x: Operand, first: Operand, second: Operand, *, value: Number) -> Value:
    return x + scaled(g.cast(first), value) * second


@translates("addcdiv")
def _addcdiv(g: Writer, x: Operand, first: Operand, second: Operand, *, value: Number) -> Value:
    return x + scaled(g.cast(first), value) / second


@translates("lerp")
def _lerp(g: Writer, start: Operand, end: Operand, weight: TensorOrNumber) -> Value:
    """From the nearer end, so that a weight of 1 gives `end` exactly."""
    step = end - start
    if isinstance(weight, (int, float)):
        return start + step * weight if abs(weight) < 0.5 else end - step * (1 - weight)
    weight = as_tensor(g, weight)
    return g.where(g.lt(g.abs(weight), 0.5), start + step * weight, end - step * (1 - weight))


@translates("float_power")
def _float_power(g: Writer, x: TensorOrNumber, exponent: TensorOrNumber) -> Value:
    return g.pow(as_tensor(g, x), as_tensor(g, exponent))


@translates("ldexp")
def _ldexp(g: Writer, x: Operand, exponent: Operand) -> Value:
    return x * g.pow(2.0, g.cast(exponent))


@translates("deg2rad")
def _deg2rad(g: Writer, x: Operand) -> Value:
    return x * (math.pi / 180)


@translates("rad2deg")
def _rad2deg(g: Writer, x: Operand) -> Value:
    return x * (180 / math.pi)


@translates("hypot")
def _hypot(g: Writer, x: Operand, other: Operand) -> Value:
    sides = paired(g, x, other)
    # An infinite side decides, even beside a NaN.
    return g.masked_fill(length_of(g, sides), g.any(g.isinf(sides), -1), math.inf)


@translates("frac")
def _frac(g: Writer, x: Operand) -> Value:
    return x - g.trunc(x)


@translates("signbit")
def _signbit(g: Writer, x: Value) -> Value:
    # The reciprocal tells -0.0 from 0.0.
    return g.logical_or(g.lt(x, 0), g.lt(g.reciprocal(g.stop_gradient(x)), 0))


@translates("copysign")
def _copysign(g: Writer, x: Operand, other: TensorOrNumber) -> Value:
    return g.negated_where(_signbit(g, as_tensor(g, other)), g.abs(as_tensor(g, x)))


@translates("heaviside")
def _heaviside(g: Writer, x: Operand, at_zero: Operand) -> Value:
    return g.where(g.eq(x, 0), at_zero, g.astype(g.gt(x, 0), x.dtype))


def _clamped(
    g: Writer, name: str, x: Value, low: TensorOrNumber | None, high: TensorOrNumber | None
) -> Value:
    """With the gradient on a bound that this torch gives the op `name`."""
    has_tensors = isinstance(low, Value) or isinstance(high, Value)
    if not g.result.is_float or CONVENTIONS[name + ".Tensor" * has_tensors] == "usual":
        return g.clamp(x, low, high)
    x = g.cast(x)
    if not has_tensors:
        return _strictly_clamped(g, x, low, high)
    low, high = (None if bound is None else as_tensor(g, bound) for bound in (low, high))
    if low is None or high is None:
        return g.maximum(x, low) if high is None else g.minimum(x, high)
    # Equal bounds are no tie: the one that `x` has passed gets the gradient.
    passed = g.where(g.lt(x, low), low, g.where(g.gt(x, high), high, x))
    return g.where(g.eq(low, high), passed, g.minimum(g.maximum(x, low), high))


def _strictly_clamped(g: Writer, x: Value, low: Any, high: Any) -> Value:
    for bound, is_beyond in ((low, g.le), (high, g.ge)):
        if isinstance(bound, float) and math.isnan(bound):
            x = g.stop_gradient(x) + bound
        elif bound is not None:
            x = g.where(is_beyond(x, bound), bound, x)
    return x


@translates("clamp", "clip")
def _clamp(g: Writer, x: Operand, low: TensorOrNumber | None, high: TensorOrNumber | None) -> Value:
    return _clamped(g, "clamp", x, low, high)


@translates("clamp_min")
def _clamp_min(g: Writer, x: Operand, low: TensorOrNumber) -> Value:
    return _clamped(g, "clamp_min", x, low, None)


@translates("clamp_max")
def _clamp_max(g: Writer, x: Operand, high: TensorOrNumber) -> Value:
    return _clamped(g, "clamp_max", x, None, high)


def _ignoring_nan(g: Writer, name: str, x: Operand, other: Operand) -> Value:
    wins, extreme = (g.ge, g.maximum) if name == "fmax" else (g.le, g.minimum)
    value = g.where(g.logical_or(wins(x, other), g.isnan(other)), x, other)
    if CONVENTIONS[name] == "usual" or not g.result.is_float:
        return value
    return g.where(g.eq(x, other), extreme(x, other), value)


@translates("fmax")
def _fmax(g: Writer, x: Operand, other: Operand) -> Value:
    return _ignoring_nan(g, "fmax", x, other)


@translates("fmin")
def _fmin(g: Writer, x: Operand, other: Operand) -> Value:
    return _ignoring_nan(g, "fmin", x, other)
