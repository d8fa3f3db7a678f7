"""The logarithm of the gamma function, and its derivatives. Integers and bools become float32.

Each reflects a negative argument, and steps a small one up to where an asymptotic series is exact.
Each branch of a `where` gets an argument at which it is finite, or its gradient would be NaN.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite, composite_with
from tensorcompat.ops.formulas import in_full_precision, polynomial
from tensorcompat.ops.operands import as_float, dtype_of
from tensorcompat.ops.result_types import float_like_input

__all__ = ["digamma", "lgamma", "polygamma"]

# From here up, the terms for the Bernoulli numbers below reach the precision of float64.
_FAR = 10
_BERNOULLI = {
    2: 1 / 6,
    4: -1 / 30,
    6: 1 / 42,
    8: -1 / 30,
    10: 5 / 66,
    12: -691 / 2730,
    14: 7 / 6,
    16: -3617 / 510,
}
# A little above this, the coefficients of the reflection leave the range of float32.
_HIGHEST_ORDER = 20


class _Reflection(NamedTuple):
    negative: Tensor
    # `1 - x` where `x` is negative, and `x` elsewhere.
    positive: Tensor
    # Where `x` is a negative integer.
    at_pole: Tensor
    # Pi times the way from the nearest integer to a negative `x`.
    angle: Tensor

    @property
    def cotangent(self) -> Tensor:
        return ops.div(ops.cos(self.angle), ops.sin(self.angle))


def _reflection(x: Tensor) -> _Reflection:
    negative, nearest = ops.lt(x, 0), ops.round(ops.stop_gradient(x))
    at_pole = ops.logical_and(negative, ops.eq(x, nearest))
    offset = ops.where(ops.logical_xor(negative, at_pole), ops.sub(x, nearest), 0.25)
    positive = ops.where(negative, ops.sub(1.0, x), x)
    return _Reflection(negative, positive, at_pole, ops.mul(offset, math.pi))


def _lgamma_reference(x: Array) -> Array:
    x = 1.0 * x
    is_infinite = ((x <= 0) & (x == np.floor(x))) | (x > 2.5e305)
    finite = np.vectorize(math.lgamma, otypes=[np.float64])(np.where(is_infinite, 1, x))
    return np.where(is_infinite, np.inf, finite)


@op(_lgamma_reference, result=float_like_input, aliases="none")
def lgamma(x: Tensor, /) -> Tensor:
    """The logarithm of the absolute value of the gamma function.

    >>> tc.lgamma(tc.asarray([0, 1, 2]))
    array([inf,  0.,  0.], dtype=float32)
    """
    return _lgamma(as_float(x))


@composite_with(lambda g, out, x: ops.mul(g, _digamma(x)))
def _lgamma(x: Tensor) -> Tensor:
    negative, positive, at_pole, angle = _reflection(x)
    is_far = ops.ge(positive, _FAR)
    far, near = ops.where(is_far, positive, _FAR), ops.where(is_far, 2.0, positive)
    leading = ops.mul(ops.sub(far, 0.5), ops.sub(ops.log(far), 1.0))
    stirling = ops.add(leading, ops.add(_stirling_series(far), (math.log(2 * math.pi) - 1) / 2))
    value = ops.where(is_far, stirling, _lgamma_of_small(near))
    reflected = ops.sub(ops.sub(math.log(math.pi), ops.log(ops.sin(ops.abs(angle)))), value)
    return ops.where(at_pole, math.inf, ops.where(negative, reflected, value))


def _stirling_series(x: Tensor) -> Tensor:
    inverse = ops.reciprocal(x)
    coefficients = [number / (k * (k - 1)) for k, number in _BERNOULLI.items()]
    return ops.mul(polynomial(ops.square(inverse), coefficients), inverse)


def _lgamma_of_small(x: Tensor) -> Tensor:
    """As the change from the zero at 1 or 2, in terms that each vanish there."""
    is_low = ops.lt(x, 1.5)
    step = ops.where(is_low, ops.sub(x, 1.0), ops.sub(x, 2.0))
    far, base = ops.add(step, _FAR), ops.full((), _FAR, dtype=dtype_of(x), like=x)
    change = ops.mul(ops.sub(far, 0.5), ops.log1p(ops.div(step, _FAR)))
    change = ops.add(change, step, alpha=math.log(_FAR) - 1)
    change = ops.add(change, ops.sub(_stirling_series(far), _stirling_series(base)))
    factors = [ops.log1p(ops.div(step, k)) for k in range(2, _FAR)]
    return ops.sub(change, functools.reduce(ops.add, factors, ops.log(ops.where(is_low, x, 1.0))))


def _sum_of_powers(n: int, x: Array) -> Array:
    """Of `(x + k)**-(n + 1)` over all k from 0. For `n=0`, less the constant that diverges."""
    power, end = n + 1, x + 500
    head = np.sum(np.add.outer(x, [-0.0, *range(1, 500)]) ** -float(power), axis=-1)
    slopes = 1 / 2 + power / (12 * end) - power * (power + 1) * (power + 2) / (720 * end**3)
    return np.asarray(head + slopes * end**-power + (end**-n / n if n else -np.log(end)))


def _polygamma_reference(n: int, x: Array) -> Array:
    x, sign = np.asarray(1.0 * x), (-1) ** (n + 1)
    above, below = _sum_of_powers(n, x - np.floor(x)), _sum_of_powers(n, np.ceil(x) - x)
    total = np.where(x < 0, above + sign * (below - _sum_of_powers(n, 1 - x)), _sum_of_powers(n, x))
    # As in PyTorch, only digamma tells the sides of a pole apart.
    at_pole = (x == np.floor(x)) & (x <= 0 if n else x < 0)
    total = np.where(at_pole, np.inf if n else np.nan, total)
    return np.asarray(sign * float(math.factorial(n)) * total)


@op(lambda x: _polygamma_reference(0, x), result=float_like_input, aliases="none")
def digamma(x: Tensor, /) -> Tensor:
    """The slope of `lgamma`. It is `-inf` at 0, and NaN at a negative integer.

    >>> tc.digamma(np.array([0.0, 1.0])).round(4)
    array([   -inf, -0.5772])
    """
    return _digamma(as_float(x))


def _steps_up(x: Tensor) -> list[Tensor]:
    """The arguments that the recurrence passes, from the last one down. -0.0 keeps its sign."""
    return [*(ops.add(x, k) for k in range(_FAR - 1, 0, -1)), x]


@composite_with(lambda g, out, x: ops.mul(g, polygamma(1, x)))
def _digamma(x: Tensor) -> Tensor:
    reflection = _reflection(x)
    far = ops.add(reflection.positive, _FAR)
    inverse = ops.reciprocal(far)
    series = polynomial(ops.square(inverse), [0, *(b / k for k, b in _BERNOULLI.items())])
    passed = map(ops.reciprocal, _steps_up(reflection.positive))
    value = ops.sub(
        ops.log(far), functools.reduce(ops.add, passed, ops.add(series, inverse, alpha=0.5))
    )
    value = ops.where(
        reflection.negative, ops.sub(value, reflection.cotangent, alpha=math.pi), value
    )
    return ops.where(reflection.at_pole, math.nan, value)


@op(_polygamma_reference, result=float_like_input, aliases="none")
def polygamma(n: int, x: Tensor, /) -> Tensor:
    """The derivative of `digamma` of order `n`, from 0 to 20.

    For `n` above 0, it has at 0 and at each negative integer its infinite limit from the right.

    >>> tc.polygamma(1, np.array([1.0, -2.0])).round(4)
    array([1.6449,    inf])
    """
    n, x = checks.integer(n, "n", minimum=0), as_float(x)
    if n > _HIGHEST_ORDER:
        raise ArgumentError(f"n must be at most {_HIGHEST_ORDER}; got {n}")
    return in_full_precision(_polygamma, x, n=n) if n else _digamma(x)


def _scaled_power(x: Tensor, power: int) -> Tensor:
    """`(power - 1)! / x**power`, whose parts may be out of range."""
    return ops.pow(ops.div(math.factorial(power - 1) ** (1 / power), x), power)


def _cotangent_derivative(n: int) -> list[float]:
    """Of `pi * cot(pi * x)`, as a polynomial in the cotangent."""
    terms = [0.0, math.pi]
    for _ in range(n):
        slope = [-math.pi * power * term for power, term in enumerate(terms)][1:]
        terms = [a + b for a, b in zip([*slope, 0, 0], [0, 0, *slope], strict=True)]
    return terms


@composite
def _polygamma(x: Tensor, *, n: int) -> Tensor:
    reflection = _reflection(x)
    far = ops.add(reflection.positive, _FAR)
    inverse = ops.reciprocal(far)
    coefficients = [1, *(b * math.comb(n + k - 1, k) for k, b in _BERNOULLI.items())]
    series = ops.add(polynomial(ops.square(inverse), coefficients), inverse, alpha=n / 2)
    passed = [_scaled_power(step, n + 1) for step in _steps_up(reflection.positive)]
    size = functools.reduce(ops.add, passed, ops.mul(_scaled_power(far, n), series))
    periodic = polynomial(reflection.cotangent, _cotangent_derivative(n))
    sign = (-1.0) ** (n + 1)
    value = ops.where(reflection.negative, ops.neg(ops.add(size, periodic)), ops.mul(size, sign))
    return ops.where(ops.logical_or(reflection.at_pole, ops.eq(x, 0)), sign * math.inf, value)
