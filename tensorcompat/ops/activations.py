"""Elementwise activation functions."""

from __future__ import annotations

import numpy as np

from tensorcompat import checks, ops
from tensorcompat.backend import Array, Tensor
from tensorcompat.dispatch import op
from tensorcompat.errors import ArgumentError
from tensorcompat.kernel import composite, composite_with
from tensorcompat.ops.operands import as_float, refuse_bool

__all__ = ["relu", "sigmoid", "softplus"]


def _coefficient(value: float, name: str) -> float:
    number = checks.number(value, name)
    if not -_LARGEST_FLOAT32 <= number <= _LARGEST_FLOAT32:
        raise ArgumentError(f"{name} must be finite in float32; got {number}")
    return float(number)


_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


@op(lambda x: np.maximum(x, 0))
def relu(x: Tensor, /) -> Tensor:
    """`max(x, 0)`. Its gradient at 0 is 0.

    >>> tc.relu(tc.asarray([-1.0, 2.0]))
    array([0., 2.], dtype=float32)
    """
    refuse_bool(checks.tensor(x))
    return _relu(x)


@composite_with(lambda g, out, x: ops.where(ops.le(x, 0), 0.0, g))
def _relu(x: Tensor) -> Tensor:
    return ops.where(ops.le(x, 0), 0, x)


def _logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-1.0 * x)))


@op(_logistic)
def sigmoid(x: Tensor, /) -> Tensor:
    """`1 / (1 + exp(-x))`. Integers and bools become float32.

    >>> tc.sigmoid(tc.asarray([0.0]))
    array([0.5], dtype=float32)
    """
    return _sigmoid(as_float(x))


def _decay(x: Tensor, positive: Tensor) -> Tensor:
    """`exp(-abs(x))`, with the derivatives of `exp(x)` at 0."""
    return ops.exp(ops.where(positive, ops.neg(x), x))


@composite_with(lambda g, out, x: ops.mul(g, ops.mul(out, ops.sub(1.0, out))))
def _sigmoid(x: Tensor) -> Tensor:
    positive = ops.gt(x, 0)
    decay = _decay(x, positive)
    return ops.div(ops.where(positive, 1.0, decay), ops.add(decay, 1.0))


def _softplus_reference(x: Array, beta: float = 1.0, threshold: float = 20.0) -> Array:
    return np.where(x * beta > threshold, x, np.logaddexp(x * beta, 0) / beta)


@op(_softplus_reference)
def softplus(x: Tensor, /, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, and `x` itself where `beta * x` is above `threshold`.

    >>> tc.softplus(tc.asarray([-np.inf, 30.0]))
    array([ 0., 30.], dtype=float32)
    """
    checks.floats(input=x)
    beta, threshold = _coefficient(beta, "beta"), float(checks.number(threshold, "threshold"))
    if beta == 0:
        raise ArgumentError("beta must not be 0")
    return _softplus(x, beta=beta, threshold=threshold)


@composite
def _softplus(x: Tensor, *, beta: float, threshold: float) -> Tensor:
    scaled = x if beta == 1 else ops.mul(x, beta)
    positive = ops.gt(scaled, 0)
    smooth = ops.add(ops.where(positive, scaled, 0.0), ops.log1p(_decay(scaled, positive)))
    return ops.where(ops.gt(scaled, threshold), x, smooth if beta == 1 else ops.div(smooth, beta))
