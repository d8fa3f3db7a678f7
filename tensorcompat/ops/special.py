"""The relatives of the error function. Integers and bools become float32.

Each branch of a `where` gets an argument at which it is finite, or its gradient would be NaN.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from tensorcompat import ops
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.kernel import composite, composite_with
from tensorcompat.ops.formulas import in_full_precision, negated_where
from tensorcompat.ops.operands import as_float
from tensorcompat.ops.result_types import float_like_input

__all__ = ["erfc", "erfcx", "erfinv", "log_ndtr", "ndtri"]

_ROOT_PI = math.sqrt(math.pi)
# The midpoint rule with this step, at these points, errs by less than float64's rounding.
_STEP = 0.5
_POINTS = tuple((count + 0.5) * _STEP for count in range(12))
# Beyond this, two terms of the asymptotic series are exact.
_FAR = 1e4
# Beyond this, `exp(-x**2)` is 0 in float64.
_VANISHED = 30
# Each doubles the digits of a first guess that has two.
_NEWTON_STEPS = 3


def _erfc_reference(x: Array) -> Array:
    return np.asarray(np.vectorize(math.erfc, otypes=[np.float64])(1.0 * x))


@op(_erfc_reference, result=float_like_input, aliases="none")
def erfc(x: Tensor, /) -> Tensor:
    """`1 - erf(x)`, accurate where it is small.

    >>> tc.erfc(tc.asarray([0.0, -np.inf]))
    array([1., 2.], dtype=float32)
    """
    return _erfc(as_float(x))


def _bell(x: Tensor) -> Tensor:
    return ops.exp(ops.neg(ops.square(x)))


@composite_with(lambda g, out, x: ops.mul(g, ops.mul(_bell(x), -2 / _ROOT_PI)))
def _erfc(x: Tensor) -> Tensor:
    negative = ops.lt(x, 0)
    size = ops.clamp(negated_where(negative, x), max=_VANISHED)
    tail = ops.mul(_bell(size), _erfcx(size))
    return ops.where(negative, ops.sub(2.0, tail), tail)


def _erfcx_reference(x: Array) -> Array:
    fraction = x = 1.0 * x
    for level in range(80, 0, -1):
        fraction = x + level / 2 / fraction
    return np.where(x > 3, 1 / (np.sqrt(np.pi) * fraction), np.exp(x * x) * _erfc_reference(x))


@op(_erfcx_reference, result=float_like_input, aliases="none")
def erfcx(x: Tensor, /) -> Tensor:
    """`exp(x**2) * erfc(x)`, accurate where those factors leave the range.

    >>> tc.erfcx(tc.asarray([0.0, np.inf]))
    array([1., 0.], dtype=float32)
    """
    return in_full_precision(_erfcx, as_float(x))


@composite
def _erfcx(x: Tensor) -> Tensor:
    """The integral of `x * exp(-t**2) / (x**2 + t**2) / pi`, after Hunter and Regan (1972)."""
    is_far = ops.gt(ops.abs(x), _FAR)
    near, inverse = ops.where(is_far, 0.0, x), ops.reciprocal(ops.where(is_far, x, _FAR))
    square = ops.square(near)
    terms = [ops.div(math.exp(-t * t), ops.add(square, t * t)) for t in reversed(_POINTS)]
    integral = ops.where(
        is_far,
        ops.mul(ops.div(inverse, _ROOT_PI), ops.sub(1.0, ops.square(inverse), alpha=0.5)),
        ops.mul(ops.mul(near, 2 * _STEP / math.pi), functools.reduce(ops.add, terms)),
    )
    # The midpoint rule misses the residue of the poles at `t = ix` and `t = -ix`.
    has_residue = ops.lt(x, math.pi / _STEP)
    x = ops.where(has_residue, x, 0.0)
    residue = ops.mul(ops.exp(ops.square(x)), ops.sigmoid(ops.mul(x, -2 * math.pi / _STEP)))
    return ops.add(integral, ops.where(has_residue, residue, 0.0), alpha=2)


def _log_ndtr_reference(x: Array) -> Array:
    t = x / np.sqrt(2)
    left = np.log(_erfcx_reference(-t) / 2) - t * t
    return np.where(t < 0, left, np.log1p(-_erfc_reference(t) / 2))


@op(_log_ndtr_reference, result=float_like_input, aliases="none")
def log_ndtr(x: Tensor, /) -> Tensor:
    """The logarithm of the standard normal distribution function, accurate in both tails.

    >>> tc.log_ndtr(np.array([0.0, -100.0])).round(2).tolist()
    [-0.69, -5005.52]
    """
    return in_full_precision(_log_ndtr, as_float(x))


@composite
def _log_ndtr(x: Tensor) -> Tensor:
    negative = ops.lt(x, 0)
    size = negated_where(negative, ops.clamp(ops.mul(x, math.sqrt(0.5)), max=_VANISHED))
    scaled = ops.mul(_erfcx(size), 0.5)
    left = ops.sub(ops.log(scaled), ops.square(size))
    return ops.where(negative, left, ops.log1p(ops.neg(ops.mul(scaled, _bell(size)))))


def _ndtri_reference(x: Array) -> Array:
    from statistics import NormalDist

    x = 1.0 * x
    is_inside = (x > 0) & (x < 1)
    inside = np.vectorize(NormalDist().inv_cdf, otypes=[np.float64])(np.where(is_inside, x, 0.5))
    return np.select([is_inside, x == 0, x == 1], [inside, -np.inf, np.inf], np.nan)


def _erfinv_reference(x: Array) -> Array:
    size = np.abs(1.0 * x)
    root = -_ndtri_reference((1 - size) / 2) / np.sqrt(2)
    # `1 - size` has rounded away the digits of a small argument, and this puts them back.
    missed = size - np.vectorize(math.erf, otypes=[np.float64])(root)
    corrected = root + missed * np.exp(root**2) * np.sqrt(np.pi) / 2
    return np.asarray(np.copysign(np.where(size < 0.5, corrected, root), 1.0 * x))


@op(_erfinv_reference, result=float_like_input, aliases="none")
def erfinv(x: Tensor, /) -> Tensor:
    """The inverse of `erf`, for `x` from -1 to 1.

    >>> tc.erfinv(tc.asarray([0.0, 1.0]))
    array([ 0., inf], dtype=float32)
    """
    return _erfinv(as_float(x))


def _inverse_slope(root: Tensor) -> Tensor:
    """One over the slope of `erf`."""
    return ops.mul(ops.exp(ops.square(root)), _ROOT_PI / 2)


@composite_with(lambda g, out, x: ops.mul(g, _inverse_slope(out)))
def _erfinv(x: Tensor) -> Tensor:
    return _inverse_erf(x, ops.sub(1.0, ops.abs(x)))


@op(_ndtri_reference, result=float_like_input, aliases="none")
def ndtri(x: Tensor, /) -> Tensor:
    """The inverse of the standard normal distribution function, for `x` from 0 to 1.

    >>> tc.ndtri(np.array([0.5, 0.975])).round(2)
    array([0.  , 1.96])
    """
    return in_full_precision(_ndtri, as_float(x))


def _ndtri_rule(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return ops.mul(g, ops.mul(ops.exp(ops.mul(ops.square(out), 0.5)), math.sqrt(2 * math.pi)))


@composite_with(_ndtri_rule)
def _ndtri(x: Tensor) -> Tensor:
    rest = ops.mul(ops.where(ops.lt(x, 0.5), x, ops.sub(1.0, x)), 2.0)
    return ops.mul(_inverse_erf(ops.sub(ops.mul(x, 2.0), 1.0), rest), math.sqrt(2))


def _inverse_erf(x: Tensor, rest: Tensor) -> Tensor:
    """`rest` is `1 - abs(x)`, with all of its digits."""
    is_central, at_pole = ops.gt(rest, 0.5), ops.eq(rest, 0)
    tail = _root_of_erfc(ops.where(ops.logical_or(is_central, at_pole), 0.5, rest))
    tail = negated_where(ops.lt(x, 0), ops.where(at_pole, math.inf, tail))
    return ops.where(is_central, _root_of_erf(ops.where(is_central, x, 0.0)), tail)


def _root_of_erf(value: Tensor) -> Tensor:
    """For a value from -0.5 to 0.5, by Newton's method."""
    root = ops.mul(value, 0.94)
    for _ in range(_NEWTON_STEPS):
        root = ops.sub(root, ops.mul(ops.sub(ops.erf(root), value), _inverse_slope(root)))
    return root


def _root_of_erfc(value: Tensor) -> Tensor:
    """For a value up to 0.5, by Newton's method on the logarithm, from Winitzki's approximation."""
    bend = ops.log(ops.mul(value, ops.sub(2.0, value)))
    middle = ops.add(2 / (math.pi * 0.147), bend, alpha=0.5)
    root = ops.sqrt(ops.sub(ops.sqrt(ops.sub(ops.square(middle), bend, alpha=1 / 0.147)), middle))
    wanted = ops.log(value)
    for _ in range(_NEWTON_STEPS):
        scaled = _erfcx(root)
        excess = ops.sub(ops.sub(ops.log(scaled), ops.square(root)), wanted)
        root = ops.add(root, ops.mul(excess, scaled), alpha=_ROOT_PI / 2)
    return root
