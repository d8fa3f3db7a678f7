"""Elementwise activation functions. As in PyTorch, most take only floats."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite, composite_with
from tensorcompat.ops.operands import as_float, refuse_bool
from tensorcompat.ops.result_types import float_like_input, like_input

__all__ = [
    "elu",
    "gelu",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "softplus",
]

Approximation: TypeAlias = Literal["none", "tanh"]


_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def _coefficient(value: float, name: str) -> float:
    number = checks.number(value, name)
    if not -_LARGEST_FLOAT32 <= number <= _LARGEST_FLOAT32:
        raise ArgumentError(f"{name} must be finite in float32; got {number}")
    return float(number)


@op(lambda x: np.maximum(x, 0), result=like_input, aliases="none")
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


@op(lambda x: np.clip(x, 0, 6), result=like_input, aliases="none")
def relu6(x: Tensor, /) -> Tensor:
    """`x` held between 0 and 6. Its gradient at both is 0.

    >>> tc.relu6(tc.asarray([-1.0, 2.0, 7.0]))
    array([0., 2., 6.], dtype=float32)
    """
    refuse_bool(checks.tensor(x))
    return _relu6(x)


def _saturated(x: Tensor, low: float, high: float) -> Tensor:
    """Like `clamp`, with no gradient on the bounds."""
    return ops.where(ops.le(x, low), low, ops.where(ops.ge(x, high), high, x))


@composite
def _relu6(x: Tensor) -> Tensor:
    return _saturated(x, 0, 6)


def _hardtanh_reference(x: Array, min_val: float = -1.0, max_val: float = 1.0) -> Array:
    return np.asarray(np.clip(x, x.dtype.type(min_val), x.dtype.type(max_val)))


@op(_hardtanh_reference, result=like_input, aliases="none")
def hardtanh(x: Tensor, /, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """`x` held between bounds, which take its dtype. Unlike `clamp`, it has no gradient on them.

    >>> tc.hardtanh(tc.asarray([-2.0, 0.5, 2.0]))
    array([-1. ,  0.5,  1. ], dtype=float32)
    """
    refuse_bool(dtype := checks.tensor(x))
    low, high = checks.number(min_val, "min_val"), checks.number(max_val, "max_val")
    if not low <= high:
        raise ArgumentError(f"min_val must be at most max_val; got {low} and {high}")
    return _hardtanh(
        x, low=dtypes.convert_number(low, dtype), high=dtypes.convert_number(high, dtype)
    )


@composite
def _hardtanh(x: Tensor, *, low: float, high: float) -> Tensor:
    return _saturated(x, low, high)


@op(
    lambda x, negative_slope=0.01: np.where(x > 0, x, x * negative_slope),
    result=like_input,
    aliases="none",
)
def leaky_relu(x: Tensor, /, negative_slope: float = 0.01) -> Tensor:
    """`x` where it is positive, and `negative_slope * x` elsewhere.

    >>> tc.leaky_relu(tc.asarray([-1.0, 2.0]), 0.5)
    array([-0.5,  2. ], dtype=float32)
    """
    checks.floats(input=x)
    return _leaky_relu(x, slope=_coefficient(negative_slope, "negative_slope"))


@composite
def _leaky_relu(x: Tensor, *, slope: float) -> Tensor:
    return ops.where(ops.gt(x, 0), x, ops.mul(x, slope))


def _prelu_reference(x: Array, weight: Array) -> Array:
    slopes = np.squeeze(weight)
    return np.where(x > 0, x, x * np.expand_dims(slopes, tuple(range(1, x.ndim - 1)) * slopes.ndim))


@op(_prelu_reference, result=like_input, aliases="none")
def prelu(x: Tensor, /, weight: Tensor) -> Tensor:
    """`x` where it is positive, and `weight * x` elsewhere.

    `weight` has one element, or one for each channel. The channels are on axis 1.

    >>> tc.prelu(tc.asarray([[-1.0, -2.0]]), tc.asarray([0.5, 2.0]))
    array([[-0.5, -4. ]], dtype=float32)
    """
    checks.tensor(x)
    checks.tensor(weight, "weight")
    checks.floats(input=x, weight=weight)
    channels, found = x.shape[1] if len(x.shape) > 1 else 1, tuple(weight.shape)
    if len(found) > 1 or (found and found[0] != 1 and found[0] != channels):
        raise ArgumentError(
            f"weight must have one element, or one for each of the {channels} channels, on at most "
            f"one axis; got the shape {found}"
        )
    return _prelu(x, weight)


@composite
def _prelu(x: Tensor, weight: Tensor) -> Tensor:
    rank = len(x.shape)
    slopes = ops.reshape(weight, (math.prod(weight.shape), *[1] * (rank - 2)) if rank else ())
    positive = ops.gt(x, 0)
    # An infinity that is not scaled must not reach the gradient of the weight.
    return ops.where(positive, x, ops.mul(ops.where(positive, 0.0, x), slopes))


@op(lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(x)), result=like_input, aliases="none")
def elu(x: Tensor, /, alpha: float = 1.0) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.

    >>> tc.elu(tc.asarray([-np.inf, 2.0]))
    array([-1.,  2.], dtype=float32)
    """
    checks.floats(input=x)
    return _elu(x, alpha=_coefficient(alpha, "alpha"))


@composite
def _elu(x: Tensor, *, alpha: float) -> Tensor:
    negative = ops.lt(x, 0)
    # An overflow in the branch that is not taken would make the gradient NaN.
    curved = ops.expm1(ops.where(negative, x, 0.0))
    # As in PyTorch, 0 has the slope of the left side and the curvature of the right.
    return ops.where(ops.gt(x, 0), x, ops.mul(ops.where(negative, curved, x), alpha))


_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@op(
    lambda x: _SELU_SCALE * np.where(x > 0, x, _SELU_ALPHA * np.expm1(x)),
    result=like_input,
    aliases="none",
)
def selu(x: Tensor, /) -> Tensor:
    """About `1.0507 * elu(x, 1.6733)`, which keeps a mean of 0 and a variance of 1.

    >>> tc.selu(np.array([-np.inf, 1.0])).round(4)
    array([-1.7581,  1.0507])
    """
    checks.floats(input=x)
    return _selu(x)


@composite
def _selu(x: Tensor) -> Tensor:
    return ops.mul(_elu(x, alpha=_SELU_ALPHA), _SELU_SCALE)


def _gelu_reference(x: Array, approximate: Approximation = "none") -> Array:
    if approximate == "tanh":
        return np.asarray(x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))))
    return np.asarray(x / 2 * np.vectorize(math.erfc, otypes=[np.float64])(-x / np.sqrt(2)))


@op(_gelu_reference, result=like_input, aliases="none")
def gelu(x: Tensor, /, approximate: Approximation = "none") -> Tensor:
    """`x` times the normal distribution function of `x`, which "tanh" approximates.

    The exact form is undefined at `inf`, where PyTorch's kernels disagree.

    >>> tc.gelu(tc.asarray([0.0, 10.0]))
    array([ 0., 10.], dtype=float32)
    """
    checks.floats(input=x)
    return _gelu(x, approximate=checks.choice(approximate, "approximate", ("none", "tanh")))


@composite
def _gelu(x: Tensor, *, approximate: Approximation) -> Tensor:
    if approximate == "tanh":
        cubic = ops.add(x, ops.mul(ops.pow(x, 3.0), 0.044715))
        step = ops.tanh(ops.mul(cubic, math.sqrt(2 / math.pi)))
    else:
        step = ops.erf(ops.mul(x, math.sqrt(0.5)))
    return ops.mul(ops.mul(x, 0.5), ops.add(step, 1.0))


def _logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-1.0 * x)))


@op(_logistic, result=float_like_input, aliases="none")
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


@op(lambda x: x * _logistic(x), result=like_input, aliases="none")
def silu(x: Tensor, /) -> Tensor:
    """`x * sigmoid(x)`, also known as swish.

    >>> tc.silu(tc.asarray([0.0, 30.0]))
    array([ 0., 30.], dtype=float32)
    """
    checks.floats(input=x)
    return _silu(x)


@composite
def _silu(x: Tensor) -> Tensor:
    return ops.mul(x, _sigmoid(x))


@op(lambda x: np.clip(x + 3, 0, 6) / 6, result=like_input, aliases="none")
def hardsigmoid(x: Tensor, /) -> Tensor:
    """A ramp from 0 at -3 to 1 at 3. Its gradient at both is 0.

    >>> tc.hardsigmoid(tc.asarray([-4.0, 0.0, 4.0]))
    array([0. , 0.5, 1. ], dtype=float32)
    """
    checks.floats(input=x)
    return _hardsigmoid(x)


@composite
def _hardsigmoid(x: Tensor) -> Tensor:
    return ops.div(ops.add(_saturated(x, -3, 3), 3.0), 6.0)


@op(lambda x: x * np.clip(x + 3, 0, 6) / 6, result=like_input, aliases="none")
def hardswish(x: Tensor, /) -> Tensor:
    """`x * hardsigmoid(x)`.

    >>> tc.hardswish(tc.asarray([-1.5, 4.0]))
    array([-0.375,  4.   ], dtype=float32)
    """
    checks.floats(input=x)
    return _hardswish(x)


@composite
def _hardswish(x: Tensor) -> Tensor:
    return ops.mul(x, _hardsigmoid(x))


def _softplus_reference(x: Array, beta: float = 1.0, threshold: float = 20.0) -> Array:
    return np.where(x * beta > threshold, x, np.logaddexp(x * beta, 0) / beta)


@op(_softplus_reference, result=like_input, aliases="none")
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


# Beyond this threshold, the curvature is below float32's range.
_HIGHEST_KINK = 80


@composite
def _softplus(x: Tensor, *, beta: float, threshold: float) -> Tensor:
    scaled = x if beta == 1 else ops.mul(x, beta)
    positive = ops.gt(scaled, 0)
    smooth = ops.add(ops.where(positive, scaled, 0.0), ops.log1p(_decay(scaled, positive)))
    if abs(threshold) <= _HIGHEST_KINK:
        # As in PyTorch, the threshold has the slope of the left side and no curvature.
        shift = ops.sub(scaled, ops.stop_gradient(scaled))
        tangent = ops.add(ops.stop_gradient(smooth), shift, alpha=1 / (1 + math.exp(-threshold)))
        smooth = ops.where(ops.eq(scaled, threshold), tangent, smooth)
    return ops.where(ops.gt(scaled, threshold), x, smooth if beta == 1 else ops.div(smooth, beta))


@op(lambda x: x * np.tanh(np.logaddexp(x, 0)), result=like_input, aliases="none")
def mish(x: Tensor, /) -> Tensor:
    """`x * tanh(softplus(x))`.

    >>> tc.mish(tc.asarray([0.0, 30.0]))
    array([ 0., 30.], dtype=float32)
    """
    checks.floats(input=x)
    return _mish(x)


@composite
def _mish(x: Tensor) -> Tensor:
    return ops.mul(x, ops.tanh(_softplus(x, beta=1.0, threshold=math.inf)))
