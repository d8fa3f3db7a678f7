"""Exponentials, logarithms, and trigonometric and hyperbolic functions."""

from __future__ import annotations

import math

from tensorcompat.porting.frontend import TensorOrNumber
from tensorcompat_torch.frontend.aten.formulas import as_tensor, same_arguments
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

for _op in ("exp", "log", "log2", "log10", "logaddexp", "sqrt", "rsqrt"):
    same_arguments(_op)
for _op in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    same_arguments(_op)
for _op in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh"):
    same_arguments(_op, _op, f"arc{_op[1:]}")
for _op in ("expm1", "log1p", "sinc"):
    same_arguments(_op, _op, f"special_{_op}")

_LOG_2 = math.log(2)


@translates("exp2", "special_exp2")
def _exp2(g: Writer, x: Operand) -> Value:
    return g.pow(2.0, x)


@translates("logit", "special_logit")
def _logit(g: Writer, x: Operand, eps: float | None) -> Value:
    p = as_tensor(g, x)
    p = p if eps is None or eps < 0 else g.clamp(p, eps, 1 - eps)
    return g.log(p / (1 - p))


@translates("logaddexp2")
def _logaddexp2(g: Writer, x: Operand, other: Operand) -> Value:
    return g.logaddexp(x * _LOG_2, other * _LOG_2) / _LOG_2


def _is_ignored(g: Writer, x: Value, y: Value, pole: float) -> Value:
    """A factor of 0 hides a logarithm that is not finite, unless `y` is NaN itself."""
    return g.logical_and(g.eq(x, 0), g.logical_or(g.le(y, pole), g.eq(y, math.inf)))


@translates("xlogy", "special_xlogy")
def xlogy(g: Writer, x: TensorOrNumber, y: TensorOrNumber) -> Value:
    x, y = as_tensor(g, x), as_tensor(g, y)
    return x * g.log(g.where(_is_ignored(g, x, y, 0), 1.0, y))


@translates("special_xlog1py")
def _xlog1py(g: Writer, x: TensorOrNumber, y: TensorOrNumber) -> Value:
    x, y = as_tensor(g, x), as_tensor(g, y)
    return x * g.log1p(g.where(_is_ignored(g, x, y, -1), 0.0, y))


@translates("special_entr")
def _entr(g: Writer, x: Operand) -> Value:
    return g.where(g.lt(x, 0), -math.inf, -xlogy(g, x, x))
