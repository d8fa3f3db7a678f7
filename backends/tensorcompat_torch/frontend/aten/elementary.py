"""Exponentials, logarithms, and trigonometric and hyperbolic functions."""

from __future__ import annotations

import math
from typing import Any

from tensorcompat_torch.frontend.aten.formulas import as_tensor, paired, same_arguments
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

for _op in ("exp", "log", "log2", "log10", "sqrt", "rsqrt"):
    same_arguments(_op)
for _op in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    same_arguments(_op)
for _op in ("asin", "acos", "atan", "atan2"):
    same_arguments(_op, _op, f"arc{_op[1:]}")
for _op in ("expm1", "log1p"):
    same_arguments(_op, _op, f"special_{_op}")

_LOG_2 = math.log(2)


@translates("exp2", "special_exp2")
def _exp2(g: Writer, x: Operand) -> Any:
    return g.pow(2.0, x)


@translates("asinh", "arcsinh")
def _asinh(g: Writer, x: Operand) -> Any:
    return g.asinh(as_tensor(g, x))


@translates("acosh", "arccosh")
def _acosh(g: Writer, x: Operand) -> Any:
    return g.acosh(as_tensor(g, x))


@translates("atanh", "arctanh")
def _atanh(g: Writer, x: Operand) -> Any:
    return g.atanh(as_tensor(g, x))


@translates("sinc", "special_sinc")
def sinc(g: Writer, x: Value) -> Any:
    angle = x * math.pi
    # Near 0 the quotient's gradient cancels, and the series is exact.
    is_small = g.lt(g.abs(angle), 0.05)
    square, far = g.square(g.where(is_small, angle, 0.0)), g.where(is_small, 1.0, angle)
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42))
    return g.where(is_small, series, g.sin(far) / far)


@translates("logit", "special_logit")
def _logit(g: Writer, x: Operand, eps: float | None) -> Any:
    p = as_tensor(g, x)
    p = p if eps is None or eps < 0 else g.clamp(p, eps, 1 - eps)
    return g.log(p / (1 - p))


@translates("logaddexp")
def _logaddexp(g: Writer, x: Operand, other: Operand) -> Any:
    return g.logsumexp(paired(g, x, other), -1)


@translates("logaddexp2")
def _logaddexp2(g: Writer, x: Operand, other: Operand) -> Any:
    return g.logsumexp(paired(g, x, other) * _LOG_2, -1) / _LOG_2


def _is_ignored(g: Writer, x: Value, y: Value, pole: float) -> Any:
    """A factor of 0 hides a logarithm that is not finite, unless `y` is NaN itself."""
    return g.logical_and(g.eq(x, 0), g.logical_or(g.le(y, pole), g.eq(y, math.inf)))


@translates("xlogy", "special_xlogy")
def xlogy(g: Writer, x: Any, y: Any) -> Any:
    x, y = as_tensor(g, x), as_tensor(g, y)
    return x * g.log(g.where(_is_ignored(g, x, y, 0), 1.0, y))


@translates("special_xlog1py")
def _xlog1py(g: Writer, x: Any, y: Any) -> Any:
    x, y = as_tensor(g, x), as_tensor(g, y)
    return x * g.log1p(g.where(_is_ignored(g, x, y, -1), 0.0, y))


@translates("special_entr")
def _entr(g: Writer, x: Operand) -> Any:
    return g.where(g.lt(x, 0), -math.inf, -xlogy(g, x, x))
