"""Losses and error rates. nnabla reduces none of them."""

from __future__ import annotations

import numpy as np

from tensorcompat.porting.frontend import Value
from tensorcompat_nnabla.frontend.axes import merged
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates

_LABELLED = (Kind.FLOAT, Kind.INDEX)
_TINY = float(np.finfo(np.float32).tiny)

translates("SquaredError")(lambda g, a, b: g.square(a - b))
translates("AbsoluteError")(lambda g, a, b: g.where(g.gt(a, b), a - b, b - a))
translates("EpsilonInsensitiveLoss")(lambda g, a, b, epsilon: g.relu(g.abs(a - b) - epsilon))


@translates("HuberLoss")
def _huber(g: Writer, a: Operand, b: Operand, *, delta: float) -> Value:
    """Twice the usual one."""
    return g.huber_loss(a, b, "none", delta) * 2.0


@translates("SigmoidCrossEntropy", takes=_LABELLED)
def _sigmoid_cross_entropy(g: Writer, x: Operand, target: Operand) -> Value:
    return g.binary_cross_entropy_with_logits(x, g.astype(target, "float32"), reduction="none")


def _log(g: Writer, x: Value) -> Value:
    return g.log(g.clamp(x, _TINY))


@translates("BinaryCrossEntropy")
def _binary_cross_entropy(g: Writer, x: Operand, target: Operand) -> Value:
    return (target - 1.0) * _log(g, -x + 1.0) - target * _log(g, x)


def _at_label(g: Writer, x: Value, label: Operand, axis: int) -> Value:
    return g.gather(x, axis, g.clamp(label, 0))


def _unless_ignored(g: Writer, loss: Value, label: Operand) -> Value:
    return g.masked_fill(loss, g.lt(label, 0), 0.0)


@translates("SoftmaxCrossEntropy", takes=_LABELLED)
def _softmax_cross_entropy(g: Writer, x: Operand, label: Operand, *, axis: int) -> Value:
    return _unless_ignored(g, -_at_label(g, g.log_softmax(x, axis), label, axis), label)


@translates("CategoricalCrossEntropy", takes=_LABELLED)
def _categorical_cross_entropy(g: Writer, x: Operand, label: Operand, *, axis: int) -> Value:
    return _unless_ignored(g, -_log(g, _at_label(g, x, label, axis)), label)


@translates("KLMultinomial")
def _kl_multinomial(g: Writer, p: Operand, q: Operand, *, base_axis: int) -> Value:
    fixed = g.stop_gradient(p)
    # The last term is 0, and gives nnabla's gradient also where p is 0.
    terms = p * (g.log(fixed + 1e-8) - g.log(q + 1e-8)) + (p - fixed)
    return g.sum(merged(Operand(terms, shape=p.shape), base_axis % p.ndim), -1, keepdim=True)


@translates("TopNError", takes=[Kind.FIXED, Kind.INDEX])
def _top_n_error(g: Writer, x: Operand, label: Operand, *, axis: int, n: int) -> Value:
    rank = g.sum(g.ge(x, g.gather(x, axis, label)), axis, keepdim=True)
    return Operand(g.gt(rank, n), "bool")


@translates("BinaryError", takes=[Kind.FIXED])
def _binary_error(g: Writer, x: Operand, target: Operand) -> Value:
    return Operand(g.ne(g.ge(x, 0.5), g.ge(target, 0.5)), "bool")
