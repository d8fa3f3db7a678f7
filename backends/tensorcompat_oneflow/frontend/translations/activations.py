"""Activations."""

from __future__ import annotations

from tensorcompat.porting.frontend import Value, same_as
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.tensors import class_axis
from tensorcompat_oneflow.frontend.translations.table import TABLE

TABLE.update({name: same_as(name) for name in ("gelu", "silu", "hardswish", "glu", "elu")})
TABLE.update({name: same_as(name) for name in ("softplus", "selu", "mish")})
TABLE["prelu"] = lambda g, x, alpha: g.prelu(x, alpha)
TABLE["gelu_with_approximate"] = same_as("gelu")
TABLE["fast_gelu"] = lambda g, x: g.gelu(x, "tanh")
TABLE["quick_gelu"] = lambda g, x: x * g.sigmoid(x * 1.702)
TABLE["relu"] = lambda g, x, inplace=False: g.relu(x)
TABLE["hardsigmoid"] = lambda g, x, inplace=False: g.hardsigmoid(x)
TABLE["leaky_relu"] = lambda g, x, alpha, inplace=False: g.leaky_relu(x, alpha)
TABLE["celu"] = lambda g, x, alpha=1.0: g.elu(x / alpha) * alpha
TABLE["softsign"] = lambda g, x: x / (g.abs(x) + 1)
TABLE["logsigmoid"] = lambda g, x: -g.softplus(-x)
TABLE["threshold"] = lambda g, x, threshold, value: g.masked_fill(x, g.le(x, threshold), value)
TABLE["hardshrink"] = lambda g, x, lambd=0.5: g.masked_fill(x, g.le(g.abs(x), lambd), 0.0)
TABLE["softshrink"] = lambda g, x, alpha=0.5: x - g.clamp(x, -alpha, alpha)
TABLE["softmax"] = lambda g, x, dim=None: g.softmax(x, class_axis(x.ndim, dim))
TABLE["log_softmax"] = lambda g, x, dim=None: g.log_softmax(x, class_axis(x.ndim, dim))


@TABLE.register("hardtanh")
def _hardtanh(g: Writer, x: Operand, min_val: float, max_val: float) -> Value:
    return g.relu6(x) if (min_val, max_val) == (0, 6) else g.hardtanh(x, min_val, max_val)
