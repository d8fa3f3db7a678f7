"""Activations."""

from __future__ import annotations

from typing import Any

from tensorcompat_oneflow.capture.traced import Operand, Writer
from tensorcompat_oneflow.capture.translations.table import family, same_as

TABLE = family("Activations")

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805

TABLE.update({name: same_as(name) for name in ("gelu", "silu", "hardswish", "glu", "elu")})
TABLE["softplus"] = same_as("softplus")
TABLE["gelu_with_approximate"] = same_as("gelu")
TABLE["fast_gelu"] = lambda g, x: g.gelu(x, "tanh")
TABLE["quick_gelu"] = lambda g, x: x * g.sigmoid(x * 1.702)
TABLE["relu"] = lambda g, x, inplace=False: g.relu(x)
TABLE["hardsigmoid"] = lambda g, x, inplace=False: g.hardsigmoid(x)
TABLE["leaky_relu"] = lambda g, x, alpha, inplace=False: g.leaky_relu(x, alpha)
TABLE["celu"] = lambda g, x, alpha=1.0: g.elu(x / alpha) * alpha
TABLE["selu"] = lambda g, x: g.elu(x, _SELU_ALPHA) * _SELU_SCALE
TABLE["mish"] = lambda g, x: x * g.tanh(g.softplus(x))
TABLE["softsign"] = lambda g, x: x / (g.abs(x) + 1)
TABLE["logsigmoid"] = lambda g, x: -g.softplus(-x)
TABLE["threshold"] = lambda g, x, threshold, value: g.masked_fill(x, g.le(x, threshold), value)
TABLE["hardshrink"] = lambda g, x, lambd=0.5: g.masked_fill(x, g.le(g.abs(x), lambd), 0.0)
TABLE["softshrink"] = lambda g, x, alpha=0.5: x - g.clamp(x, -alpha, alpha)
TABLE["softmax"] = lambda g, x, dim=None: g.softmax(x, _class_axis(x, dim))
TABLE["log_softmax"] = lambda g, x, dim=None: g.log_softmax(x, _class_axis(x, dim))


def _class_axis(x: Operand, dim: int | None) -> int:
    return int(x.ndim not in (0, 1, 3)) if dim is None else dim


@TABLE.register("hardtanh")
def _hardtanh(g: Writer, x: Operand, min_val: float, max_val: float) -> Any:
    """Unlike `clamp`, it has no gradient at its bounds."""
    if (min_val, max_val) == (0, 6):
        return g.relu6(x)
    return g.masked_fill(g.masked_fill(x, g.le(x, min_val), min_val), g.ge(x, max_val), max_val)


@TABLE.register("prelu")
def _prelu(g: Writer, x: Operand, alpha: Operand) -> Any:
    slopes = g.reshape(alpha, (-1, *[1] * (x.ndim - 2)))
    return g.where(g.gt(x, 0), x, x * slopes)
