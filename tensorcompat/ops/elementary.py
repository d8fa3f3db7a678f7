"""Elementary functions. Integers and bools become float32."""

from __future__ import annotations

import math

import numpy as np

from tensorcompat import ops
from tensorcompat.core.backend import Array, Function, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.kernel import composite, composite_with, primitive
from tensorcompat.ops.formulas import in_full_precision, negated_where, polynomial
from tensorcompat.ops.operands import Operand, as_float, as_tensors, promoted
from tensorcompat.ops.result_types import float_broadcast, float_like_input

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cos",
    "cosh",
    "erf",
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "rsqrt",
    "sin",
    "sinc",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
]


@op(lambda x: np.sin(1.0 * x), result=float_like_input, aliases="none")
def sin(x: Tensor, /) -> Tensor:
    """The sine of `x`, in radians.

    >>> tc.sin(tc.asarray([0.0, np.pi / 2]))
    array([0., 1.], dtype=float32)
    """
    return _sin(as_float(x))


_sin = primitive("sin", lambda g, out, x: ops.mul(g, cos(x)))


@op(lambda x: np.cos(1.0 * x), result=float_like_input, aliases="none")
def cos(x: Tensor, /) -> Tensor:
    """The cosine of `x`, in radians.

    >>> tc.cos(tc.asarray([0.0, np.pi]))
    array([ 1., -1.], dtype=float32)
    """
    return _cos(as_float(x))


_cos = primitive("cos", lambda g, out, x: ops.mul(g, ops.neg(sin(x))))


@op(lambda x: np.exp(1.0 * x), result=float_like_input, aliases="none")
def exp(x: Tensor, /) -> Tensor:
    """e to the power of `x`.

    >>> tc.exp(tc.asarray([0.0]))
    array([1.], dtype=float32)
    """
    return _exp(as_float(x))


_exp = primitive("exp", lambda g, out, x: ops.mul(g, out))


@op(lambda x: np.log(1.0 * x), result=float_like_input, aliases="none")
def log(x: Tensor, /) -> Tensor:
    """The natural logarithm.

    >>> tc.log(tc.asarray([1.0, 0.0]))
    array([  0., -inf], dtype=float32)
    """
    return _log(as_float(x))


_log = primitive("log", lambda g, out, x: ops.div(g, x))


@op(lambda x: np.sqrt(1.0 * x), result=float_like_input, aliases="none")
def sqrt(x: Tensor, /) -> Tensor:
    """The square root.

    >>> tc.sqrt(tc.asarray([4, 9]))
    array([2., 3.], dtype=float32)
    """
    return _sqrt(as_float(x))


_sqrt = primitive("sqrt", lambda g, out, x: ops.div(g, ops.mul(out, 2.0)))


@op(lambda x: 1 / np.sqrt(1.0 * x), result=float_like_input, aliases="none")
def rsqrt(x: Tensor, /) -> Tensor:
    """One over the square root.

    >>> tc.rsqrt(tc.asarray([4.0]))
    array([0.5], dtype=float32)
    """
    return _rsqrt(as_float(x))


# One factor at a time: a cube on its own would take second derivatives out of float32's range.
@composite_with(lambda g, out, x: ops.mul(ops.mul(ops.mul(g, out), out), ops.mul(out, -0.5)))
def _rsqrt(x: Tensor) -> Tensor:
    return ops.div(1.0, sqrt(x))


@op(lambda x: np.expm1(1.0 * x), result=float_like_input, aliases="none")
def expm1(x: Tensor, /) -> Tensor:
    """`exp(x) - 1`, accurate near 0.

    >>> tc.expm1(tc.asarray([1e-10]))
    array([1.e-10], dtype=float32)
    """
    return _expm1(as_float(x))


_expm1 = primitive("expm1", lambda g, out, x: ops.mul(g, ops.add(out, 1.0)))


@op(lambda x: np.log1p(1.0 * x), result=float_like_input, aliases="none")
def log1p(x: Tensor, /) -> Tensor:
    """`log(1 + x)`, accurate near 0.

    >>> tc.log1p(tc.asarray([1e-10]))
    array([1.e-10], dtype=float32)
    """
    return _log1p(as_float(x))


_log1p = primitive("log1p", lambda g, out, x: ops.div(g, ops.add(x, 1.0)))


@op(lambda x: np.log2(1.0 * x), result=float_like_input, aliases="none")
def log2(x: Tensor, /) -> Tensor:
    """The logarithm to base 2.

    >>> tc.log2(tc.asarray([1, 8]))
    array([0., 3.], dtype=float32)
    """
    return _log2(as_float(x))


@composite
def _log2(x: Tensor) -> Tensor:
    return ops.div(_log(x), math.log(2))


@op(lambda x: np.log10(1.0 * x), result=float_like_input, aliases="none")
def log10(x: Tensor, /) -> Tensor:
    """The logarithm to base 10.

    >>> tc.log10(np.array([1.0, 100.0]))
    array([0., 2.])
    """
    return _log10(as_float(x))


@composite
def _log10(x: Tensor) -> Tensor:
    return ops.div(_log(x), math.log(10))


@op(lambda x, other: np.logaddexp(1.0 * x, 1.0 * other), result=float_broadcast, aliases="none")
def logaddexp(x: Operand, /, other: Operand) -> Tensor:
    """`log(exp(x) + exp(other))`, without overflow. An infinite result has no defined gradient.

    >>> tc.logaddexp(tc.asarray([-np.inf, 1000.0]), tc.asarray([2.0, 0.0]))
    array([   2., 1000.], dtype=float32)
    """
    operands, _ = promoted(input=x, other=other, to_float=True)
    return _logaddexp(*as_tensors(*operands))


@composite
def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    leads = ops.ge(a, b)
    high, low = ops.where(leads, a, b), ops.where(leads, b, a)
    # The difference of equal infinities is NaN.
    gap = ops.where(ops.logical_and(ops.isinf(high), ops.eq(a, b)), 0.0, ops.sub(low, high))
    return ops.add(high, _log1p(_exp(gap)))


def _sinc_reference(x: Array) -> Array:
    return np.where(x == 0, 1.0, np.sin(np.pi * np.fmod(1.0 * x, 2)) / (np.pi * x))


@op(_sinc_reference, result=float_like_input, aliases="none")
def sinc(x: Tensor, /) -> Tensor:
    """`sin(pi * x) / (pi * x)`, and 1 at 0.

    >>> tc.sinc(tc.asarray([0.0, 2.0]))
    array([1., 0.], dtype=float32)
    """
    return in_full_precision(_sinc, as_float(x))


_SINC_SERIES = tuple((-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in range(10))


@composite
def _sinc(x: Tensor) -> Tensor:
    # Near 0 the quotient's gradient cancels, and the series is exact.
    is_small = ops.lt(ops.abs(x), 0.25)
    small, other = ops.where(is_small, x, 0.0), ops.where(is_small, 1.0, x)
    # Whole periods are taken off first, since the product with pi rounds.
    angle = ops.mul(ops.sub(other, ops.round(ops.mul(other, 0.5)), alpha=2), math.pi)
    quotient = ops.div(ops.div(_sin(angle), math.pi), other)
    return ops.where(is_small, polynomial(ops.square(small), _SINC_SERIES), quotient)


@op(lambda x: np.tan(1.0 * x), result=float_like_input, aliases="none")
def tan(x: Tensor, /) -> Tensor:
    """The tangent of `x`, in radians.

    >>> tc.tan(tc.asarray([0.0]))
    array([0.], dtype=float32)
    """
    return _tan(as_float(x))


@composite_with(lambda g, out, x: ops.mul(g, ops.add(ops.square(out), 1.0)))
def _tan(x: Tensor) -> Tensor:
    return ops.div(_sin(x), _cos(x))


def _other_leg(x: Tensor) -> Tensor:
    """`sqrt(1 - x**2)`, accurate near 1."""
    return _sqrt(ops.mul(ops.sub(1.0, x), ops.add(x, 1.0)))


@op(lambda x: np.arcsin(1.0 * x), result=float_like_input, aliases="none")
def asin(x: Tensor, /) -> Tensor:
    """The inverse sine, from -pi/2 to pi/2.

    >>> tc.asin(tc.asarray([0.0]))
    array([0.], dtype=float32)
    """
    return _asin(as_float(x))


@composite_with(lambda g, out, x: ops.div(g, _other_leg(x)))
def _asin(x: Tensor) -> Tensor:
    return _atan2(x, _other_leg(x))


@op(lambda x: np.arccos(1.0 * x), result=float_like_input, aliases="none")
def acos(x: Tensor, /) -> Tensor:
    """The inverse cosine, from 0 to pi.

    >>> tc.acos(tc.asarray([1.0]))
    array([0.], dtype=float32)
    """
    return _acos(as_float(x))


@composite_with(lambda g, out, x: ops.neg(ops.div(g, _other_leg(x))))
def _acos(x: Tensor) -> Tensor:
    return _atan2(_other_leg(x), x)


@op(lambda x: np.arctan(1.0 * x), result=float_like_input, aliases="none")
def atan(x: Tensor, /) -> Tensor:
    """The inverse tangent, from -pi/2 to pi/2.

    >>> tc.atan(tc.asarray([0.0]))
    array([0.], dtype=float32)
    """
    return _atan(as_float(x))


@composite_with(lambda g, out, x: ops.div(g, ops.add(ops.square(x), 1.0)))
def _atan(x: Tensor) -> Tensor:
    return atan2(x, 1.0)


@op(lambda x, other: np.arctan2(1.0 * x, 1.0 * other), result=float_broadcast, aliases="none")
def atan2(x: Operand, /, other: Operand) -> Tensor:
    """The angle of the point `(other, x)`, from -pi to pi. Its gradient at the origin is 0.

    >>> tc.atan2(tc.asarray([0.0]), tc.asarray([2.0]))
    array([0.], dtype=float32)
    """
    operands, _ = promoted(input=x, other=other, to_float=True)
    return _atan2(*as_tensors(*operands))


def _over_squared_radius(g: Tensor, own: Tensor, other: Tensor) -> Tensor:
    """`g * own / (own**2 + other**2)`. Both are scaled first, lest their squares vanish."""
    size = ops.maximum(ops.abs(ops.stop_gradient(own)), ops.abs(ops.stop_gradient(other)))
    size = ops.where(ops.logical_or(ops.eq(size, 0), ops.isinf(size)), 1.0, size)
    own, other = ops.div(own, size), ops.div(other, size)
    squared = ops.add(ops.square(own), ops.square(other))
    share = ops.mul(own, ops.where(ops.eq(squared, 0), 0.0, ops.reciprocal(squared)))
    return ops.div(ops.mul(g, share), size)


# atan2(a, b): both are tensors.
_atan2 = primitive(
    "atan2",
    lambda g, out, a, b: _over_squared_radius(g, b, a),
    lambda g, out, a, b: _over_squared_radius(g, ops.neg(a), b),
)


@op(lambda x: np.sinh(1.0 * x), result=float_like_input, aliases="none")
def sinh(x: Tensor, /) -> Tensor:
    """The hyperbolic sine.

    >>> tc.sinh(tc.asarray([0.0]))
    array([0.], dtype=float32)
    """
    return _sinh(as_float(x))


@composite_with(lambda g, out, x: ops.mul(g, _cosh(x)))
def _sinh(x: Tensor) -> Tensor:
    return ops.mul(_tanh(x), _cosh(x))


@op(lambda x: np.cosh(1.0 * x), result=float_like_input, aliases="none")
def cosh(x: Tensor, /) -> Tensor:
    """The hyperbolic cosine.

    >>> tc.cosh(tc.asarray([0.0]))
    array([1.], dtype=float32)
    """
    return _cosh(as_float(x))


@composite_with(lambda g, out, x: ops.mul(g, _sinh(x)))
def _cosh(x: Tensor) -> Tensor:
    # exp(x) itself overflows before cosh(x) does.
    rising, falling = _exp(ops.mul(x, 0.5)), _exp(ops.mul(x, -0.5))
    return ops.add(ops.mul(ops.mul(rising, 0.5), rising), ops.mul(ops.mul(falling, 0.5), falling))


@op(lambda x: np.tanh(1.0 * x), result=float_like_input, aliases="none")
def tanh(x: Tensor, /) -> Tensor:
    """The hyperbolic tangent.

    >>> tc.tanh(tc.asarray([0.0, np.inf]))
    array([0., 1.], dtype=float32)
    """
    return _tanh(as_float(x))


@composite_with(lambda g, out, x: ops.mul(g, ops.sub(1.0, ops.square(out))))
def _tanh(x: Tensor) -> Tensor:
    negative = ops.lt(x, 0)
    decay = _expm1(ops.mul(ops.where(negative, x, ops.neg(x)), 2.0))
    return ops.div(ops.where(negative, decay, ops.neg(decay)), ops.add(decay, 2.0))


@op(lambda x: np.arcsinh(1.0 * x), result=float_like_input, aliases="none")
def asinh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic sine. As in PyTorch, the gradient is 0 where `x**2` overflows.

    >>> tc.asinh(tc.asarray([0.0]))
    array([0.], dtype=float32)
    """
    return _asinh(as_float(x))


# Beside the square of this, 1 is lost in float64.
_HUGE = 1e9


def _unless_huge(x: Tensor, function: Function) -> Tensor:
    """For a function that squares `x`, and tends to `log(2 * x)`."""
    is_huge = ops.gt(x, _HUGE)
    limit = ops.add(_log(ops.where(is_huge, x, 2.0)), math.log(2))
    return ops.where(is_huge, limit, function(ops.where(is_huge, 2.0, x)))


@composite_with(lambda g, out, x: ops.mul(g, _rsqrt(ops.add(ops.square(x), 1.0))))
def _asinh(x: Tensor) -> Tensor:
    def of_positive(x: Tensor) -> Tensor:
        square = ops.square(x)
        return _log1p(ops.add(x, ops.div(square, ops.add(_sqrt(ops.add(square, 1.0)), 1.0))))

    negative = ops.lt(x, 0)
    return negated_where(negative, _unless_huge(negated_where(negative, x), of_positive))


@op(lambda x: np.arccosh(1.0 * x), result=float_like_input, aliases="none")
def acosh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic cosine. As in PyTorch, the gradient is 0 where `x**2` overflows.

    >>> tc.acosh(tc.asarray([1.0]))
    array([0.], dtype=float32)
    """
    return _acosh(as_float(x))


@composite_with(lambda g, out, x: ops.mul(g, _rsqrt(ops.sub(ops.square(x), 1.0))))
def _acosh(x: Tensor) -> Tensor:
    def of_moderate(x: Tensor) -> Tensor:
        excess = ops.sub(x, 1.0)
        return _log1p(ops.add(excess, ops.mul(_sqrt(excess), _sqrt(ops.add(x, 1.0)))))

    return _unless_huge(x, of_moderate)


@op(lambda x: np.arctanh(1.0 * x), result=float_like_input, aliases="none")
def atanh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic tangent.

    >>> tc.atanh(tc.asarray([0.0, 1.0]))
    array([ 0., inf], dtype=float32)
    """
    return _atanh(as_float(x))


@composite_with(lambda g, out, x: ops.div(g, ops.sub(1.0, ops.square(x))))
def _atanh(x: Tensor) -> Tensor:
    return ops.mul(ops.sub(_log1p(x), _log1p(ops.neg(x))), 0.5)


@op(
    lambda x: np.vectorize(math.erf, otypes=[np.float64])(1.0 * x),
    result=float_like_input,
    aliases="none",
)
def erf(x: Tensor, /) -> Tensor:
    """The error function.

    >>> tc.erf(tc.asarray([0.0, np.inf]))
    array([0., 1.], dtype=float32)
    """
    return _erf(as_float(x))


_erf = primitive(
    "erf",
    lambda g, out, x: ops.mul(g, ops.mul(_exp(ops.neg(ops.square(x))), 2 / math.sqrt(math.pi))),
)
