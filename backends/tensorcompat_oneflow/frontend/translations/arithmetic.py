"""Arithmetic, comparisons and elementary functions. OneFlow's result decides the dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat.extend import dtypes
from tensorcompat.porting.frontend import TensorOrNumber, Translation, Value
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.translations.table import TABLE

_UNARY = """abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc erfinv exp expm1 floor
    lgamma log log10 log1p log2 reciprocal round rsqrt sigmoid sign sin sinh sqrt square tan tanh
    trunc"""
_COMPARISONS = {
    "broadcast_equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}


def _unary(op: str) -> Translation:
    return lambda g, x: g.call(op, g.cast(x))


def _binary(op: str) -> Translation:
    return lambda g, x, other: g.call(op, g.cast(x), g.cast(other))


def _comparison(op: str) -> Translation:
    return lambda g, x, other: g.call(op, x, other)


TABLE.update({name: _unary(name) for name in _UNARY.split()})
TABLE.update({name: _binary(name) for name in ("mul", "div", "atan2", "maximum", "minimum")})
TABLE.update({name: _comparison(op) for name, op in _COMPARISONS.items()})
TABLE["negative"], TABLE["rint"] = _unary("neg"), _unary("round")
TABLE["pow"] = lambda g, x, exponent: g.pow(g.cast(x), g.cast(exponent))
TABLE["logaddexp"] = lambda g, x, y: g.logaddexp(g.cast(x), g.cast(y))
TABLE["isnan"], TABLE["isinf"] = lambda g, x: g.isnan(x), lambda g, x: g.isinf(x)
TABLE["isfinite"] = lambda g, x: g.isfinite(x)
TABLE["logical_not"] = lambda g, x: g.logical_not(x)
TABLE["logical_and"] = lambda g, x, other: g.logical_and(_truth(g, x), _truth(g, other))
TABLE["logical_or"] = lambda g, x, other: g.logical_or(_truth(g, x), _truth(g, other))
TABLE["logical_xor"] = lambda g, x, other: g.logical_xor(_truth(g, x), _truth(g, other))
TABLE["addcmul"] = lambda g, x, tensor1, tensor2, value=1: x + tensor1 * tensor2 * value
TABLE["addcdiv"] = lambda g, x, tensor1, tensor2, value=1: x + tensor1 / tensor2 * value
TABLE["clamp_min"] = lambda g, x, min: TABLE["clamp"](g, x, min)
TABLE["clamp_max"] = lambda g, x, max: TABLE["clamp"](g, x, None, max)


def _truth(g: Writer, x: TensorOrNumber) -> Value:
    return g.cast(x, "bool") if isinstance(x, Operand) else g.full((), bool(x), dtype="bool")


def _scaled(alpha: float) -> dict[str, float]:
    return {} if alpha == 1 else {"alpha": alpha}


@TABLE.register("add")
def _add(
    g: Writer, x: TensorOrNumber | Sequence[Value], other: TensorOrNumber = 0, *, alpha: float = 1
) -> Value:
    if isinstance(x, Sequence):
        return sum(x[1:], x[0])
    return g.add(g.cast(x), g.cast(other), **_scaled(g.number(alpha)))


@TABLE.register("sub")
def _sub(g: Writer, x: TensorOrNumber, other: TensorOrNumber, *, alpha: float = 1) -> Value:
    return g.sub(g.cast(x), g.cast(other), **_scaled(g.number(alpha)))


@TABLE.register("clip", "clamp")
def _clamp(
    g: Writer, x: Operand, min: TensorOrNumber | None = None, max: TensorOrNumber | None = None
) -> Value:
    bounds = [g.number(bound) for bound in (min, max)]
    if not dtypes.is_float(g.result.dtype):
        bounds = [int(bound) if isinstance(bound, float) else bound for bound in bounds]
    return g.clamp(g.cast(x), *bounds)


def _has_negative(*operands: Any) -> bool:
    return any((x.example() < 0).any() if isinstance(x, Operand) else x < 0 for x in operands)


@TABLE.register("floor_divide")
def _floor_divide(g: Writer, x: TensorOrNumber, other: TensorOrNumber) -> Value:
    if dtypes.is_float(g.result.dtype):
        return g.floor(g.div(g.cast(x), g.cast(other)))
    if _has_negative(x, other):
        g.note("OneFlow's // cuts a negative integer quotient towards zero, and so does the port.")
    return _trunc_divide(g, x, other)


@TABLE.register("trunc_divide")
def _trunc_divide(g: Writer, x: TensorOrNumber, other: TensorOrNumber) -> Value:
    return g.div(g.cast(x), g.cast(other), rounding_mode="trunc")


@TABLE.register("fmod")
def _fmod(g: Writer, x: Operand, other: TensorOrNumber) -> Value:
    if _has_negative(x, other):
        g.note("OneFlow's % and fmod give the sign of the dividend, and so does the port.")
    return g.fmod(g.cast(x), g.cast(other))


@TABLE.register("isclose")
def _isclose(
    g: Writer,
    x: Operand,
    other: Operand,
    atol: float = 1e-8,
    rtol: float = 1e-5,
    equal_nan: bool = False,
) -> Value:
    return g.isclose(x, other, rtol, atol, equal_nan)


@TABLE.register("where")
def _where(g: Writer, condition: Operand, x: TensorOrNumber, y: TensorOrNumber) -> Value:
    if not isinstance(x, Operand) and not isinstance(y, Operand):
        x = g.full((), x, dtype=g.result.dtype)
    return g.where(g.cast(condition, "bool"), g.cast(x), g.cast(y))


@TABLE.register("masked_fill")
def _masked_fill(g: Writer, x: Operand, mask: Operand, value: TensorOrNumber) -> Value:
    return g.masked_fill(x, g.cast(mask, "bool"), g.number(value))
