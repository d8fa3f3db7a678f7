"""Activation functions."""

from __future__ import annotations

import math
from types import NotImplementedType

from tensorcompat_torch.frontend.aten.formulas import same_arguments, scaled
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

for _op in ("relu", "relu6", "leaky_relu", "gelu", "silu", "glu"):
    same_arguments(_op)
for _op in ("hardsigmoid", "hardswish", "softplus", "selu", "mish", "prelu"):
    same_arguments(_op)
same_arguments("sigmoid", "sigmoid", "special_expit")

# From here up, softplus is the identity to within the rounding error of float64.
_EXACT_THRESHOLD = 40.0


@translates("elu")
def _elu(g: Writer, x: Operand, alpha: float, scale: float, input_scale: float) -> Value:
    if input_scale == 1:
        return scaled(g.elu(x, alpha), scale)
    positive = g.gt(x, 0)
    curved = g.expm1(g.where(positive, 0.0, x) * input_scale) * alpha
    return scaled(g.where(positive, x, curved), scale)


@translates("celu")
def _celu(g: Writer, x: Operand, alpha: float) -> Value:
    return _elu(g, x, alpha, 1, 1 / alpha)


def softplus(g: Writer, x: Value) -> Value:
    """`log(1 + exp(x))`, with no step at a threshold."""
    return g.softplus(x, threshold=_EXACT_THRESHOLD)


@translates("log_sigmoid")
def _log_sigmoid(g: Writer, x: Operand) -> Value:
    return -softplus(g, -x)


@translates("hardtanh")
def _hardtanh(g: Writer, x: Operand, low: float, high: float) -> Value:
    return g.relu6(x) if (low, high) == (0, 6) else g.hardtanh(x, low, high)


@translates("threshold")
def _threshold(g: Writer, x: Operand, threshold: float, value: float) -> Value:
    return g.masked_fill(x, g.le(x, threshold), value)


@translates("hardshrink")
def _hardshrink(g: Writer, x: Operand, margin: float) -> Value:
    return g.masked_fill(x, g.le(g.abs(x), margin), 0.0)


@translates("softshrink")
def _softshrink(g: Writer, x: Operand, margin: float) -> Value:
    return g.masked_fill(x - g.sign(x) * margin, g.le(g.abs(x), margin), 0.0)


@translates("rrelu")
def _rrelu(
    g: Writer, x: Operand, lower: float, upper: float, training: bool, *_: object
) -> Value | NotImplementedType:
    return NotImplemented if training else g.leaky_relu(x, (lower + upper) / 2)


@translates("softmax", "special_softmax", "_softmax")
def _softmax(g: Writer, x: Operand, dim: int, *_: object, **__: object) -> Value:
    return g.softmax(g.cast(x), dim)


@translates("log_softmax", "special_log_softmax", "_log_softmax")
def _log_softmax(g: Writer, x: Operand, dim: int, *_: object, **__: object) -> Value:
    return g.log_softmax(g.cast(x), dim)


@translates("_safe_softmax")
def _safe_softmax(g: Writer, x: Operand, dim: int, dtype: str | None) -> Value:
    hidden = g.all(g.eq(x, -math.inf), dim, True)
    return g.where(hidden, 0.0, g.softmax(g.where(hidden, 0.0, g.cast(x, dtype)), dim))
