"""Activations."""

from __future__ import annotations

from tensorcompat.porting.frontend import TensorOrNumber, Value
from tensorcompat_nnabla.frontend.axes import merged
from tensorcompat_nnabla.frontend.table import Operand, Writer, translates
from tensorcompat_nnabla.frontend.translations.arithmetic import absolute

translates("Sigmoid")(lambda g, x: g.sigmoid(x))
translates("Swish")(lambda g, x: g.silu(x))
translates("Tanh")(lambda g, x: g.tanh(x))
translates("ReLU")(lambda g, x, inplace=False: g.relu(x))
translates("ReLU6")(lambda g, x: g.relu6(x))
translates("LeakyReLU")(lambda g, x, alpha, inplace=False: g.leaky_relu(x, alpha))
translates("GELU")(lambda g, x: g.gelu(x, approximate="tanh"))
translates("Softmax")(lambda g, x, axis: g.softmax(x, axis))
translates("LogSoftmax")(lambda g, x, axis: g.log_softmax(x, axis))
translates("SELU")(lambda g, x, scale, alpha: g.elu(x, alpha) * scale)
translates("CReLU")(lambda g, x, axis: g.cat([g.relu(x), g.where(g.gt(x, 0.0), 0.0, -x)], axis))
translates("Mish")(lambda g, x: g.mish(x))
translates("HardSigmoid")(lambda g, x: g.clamp(x, -2.5, 2.5) * 0.2 + 0.5)
translates("HardTanh")(lambda g, x: g.clamp(x, -1.0, 1.0))
translates("LogSigmoid")(lambda g, x: -g.softplus(-x))
translates("SoftPlus")(lambda g, x, beta=1.0: g.softplus(x, beta))
translates("SoftSign")(lambda g, x: x / (absolute(g, x) + 1.0))
translates("TanhShrink")(lambda g, x: x - g.tanh(x))


def clipped(g: Writer, x: Value, low: TensorOrNumber, high: TensorOrNumber) -> Value:
    """At the bounds themselves, the gradient passes."""
    return g.where(g.gt(x, high), high, g.where(g.lt(x, low), low, x))


@translates("ELU")
def _elu(g: Writer, x: Value, alpha: float) -> Value:
    """Its gradient at 0 is 1."""
    return g.elu(x) if alpha == 1 else g.where(g.ge(x, 0.0), x, g.elu(x, alpha))


@translates("CELU")
def _celu(g: Writer, x: Operand, *, alpha: float, axis: int) -> Value:
    return g.cat([_elu(g, x, alpha), _elu(g, -x, alpha)], axis)


@translates("PReLU")
def _prelu(g: Writer, x: Operand, slope: Operand, *, base_axis: int) -> Value:
    trailing = x.ndim - 1 - base_axis % x.ndim
    slopes = g.reshape(slope, (-1, *[1] * trailing)) if trailing else merged(slope, 0)
    return g.where(g.ge(x, 0.0), x, x * slopes)


@translates("Sinc")
def _sinc(g: Writer, x: Operand) -> Value:
    is_zero = g.eq(x, 0.0)
    safe = g.masked_fill(x, is_zero, 1.0)
    return g.masked_fill(g.sin(safe) / safe, is_zero, 1.0)
