"""The error function and the gamma function, with their relatives.

Every branch of a `where` gets an argument at which it is finite, or its gradient would be NaN.
"""

from __future__ import annotations

import math
from typing import Any

from tensorcompat_torch.frontend.aten.formulas import as_tensor, same_arguments
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

same_arguments("erf", "erf", "special_erf")

# Stirling's series is taken this far to the right of the argument.
_SHIFT = 7
# The Bernoulli numbers B2, B4 and so on.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)


@translates("erfc", "special_erfc")
def _erfc(g: Writer, x: Value) -> Any:
    return g.erfc(x)


@translates("special_erfcx")
def _erfcx(g: Writer, x: Operand) -> Any:
    in_tail, near, _, tail = g.erfc_branches(x)
    return g.where(in_tail, tail, g.exp(g.square(near)) * (1 - g.erf(near)))


@translates("special_ndtr")
def _ndtr(g: Writer, x: Operand) -> Any:
    return (1 + g.erf(x * math.sqrt(0.5))) * 0.5


@translates("special_log_ndtr")
def _log_ndtr(g: Writer, x: Operand) -> Any:
    negative = g.lt(x, 0)
    in_tail, near, far, tail = g.erfc_branches(g.negated_where(negative, x * math.sqrt(0.5)))
    log_beyond = g.where(in_tail, g.log(tail) - g.square(far), g.log1p(-g.erf(near))) - math.log(2)
    return g.where(negative, log_beyond, g.log1p(-g.exp(log_beyond)))


def _inverse_error(g: Writer, size: Value, rest: Value) -> Any:
    """The inverse error function of `size`, which is not negative. `rest` is `1 - size`."""
    at_pole, is_small = g.eq(rest, 0), g.lt(size, 0.5)
    rest = g.where(at_pole, 0.5, rest)
    # Winitzki's approximation is good to 2e-3. Newton's steps add the digits and the gradient.
    logarithm = g.stop_gradient(g.log(rest * (2 - rest)))
    middle = 2 / (math.pi * 0.147) + logarithm / 2
    root = g.sqrt(g.relu(g.sqrt(g.square(middle) - logarithm / 0.147) - middle))
    for _ in range(3):
        residual = g.where(is_small, g.erf(root) - size, rest - g.erfc(root))
        root = root - residual * g.exp(g.square(root)) * (math.sqrt(math.pi) / 2)
    return g.where(at_pole, math.inf, root)


@translates("erfinv", "special_erfinv")
def _erfinv(g: Writer, x: Operand) -> Any:
    negative = g.lt(x, 0)
    size = g.negated_where(negative, as_tensor(g, x))
    return g.negated_where(negative, _inverse_error(g, size, 1 - size))


@translates("special_ndtri")
def _ndtri(g: Writer, p: Operand) -> Any:
    negative = g.lt(p, 0.5)
    rest = g.where(negative, p, 1 - p) * 2.0
    return g.negated_where(negative, _inverse_error(g, 1 - rest, rest)) * math.sqrt(2)


def _mirrored(g: Writer, x: Value) -> tuple[Any, Any, Any]:
    """Where `x` is negative; `1 - x` there and `x` elsewhere; and an angle for the reflection."""
    negative = g.lt(x, 0)
    return negative, g.where(negative, 1 - x, x), g.where(negative, x - g.round(x), 0.25) * math.pi


def _series(g: Writer, z: Value, coefficients: list[float]) -> Any:
    """A polynomial in `1 / z**2`, with the constant term first."""
    step = g.square(g.reciprocal(z))
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = step * total + coefficient
    return total


@translates("lgamma", "special_gammaln")
def _lgamma(g: Writer, x: Value) -> Any:
    negative, right, angle = _mirrored(g, as_tensor(g, x))
    z = right + _SHIFT
    terms = [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)]
    # Dividing each factor by `z` keeps the product in range, and the terms that cancel small.
    factors = math.prod(((right + step) / z for step in range(1, _SHIFT)), start=1 / z)
    total = (right - 0.5) * g.log(z) - z + math.log(2 * math.pi) / 2 + _series(g, z, terms) / z
    total = total - g.log(factors) - g.log(right)
    return g.where(negative, g.log(math.pi / g.abs(g.sin(angle))) - total, total)


@translates("mvlgamma", "special_multigammaln")
def _mvlgamma(g: Writer, x: Operand, p: int) -> Any:
    shifted = g.unsqueeze(x, -1) - g.arange(p, dtype=g.result.dtype) / 2
    return g.sum(_lgamma(g, shifted), -1) + p * (p - 1) * math.log(math.pi) / 4


@translates("digamma", "special_digamma", "special_psi")
def _digamma(g: Writer, x: Operand) -> Any:
    negative, right, angle = _mirrored(g, as_tensor(g, x))
    z = right + _SHIFT
    terms = [0.0, *(b / (2 * n) for n, b in enumerate(_BERNOULLI, 1))]
    total = g.log(z) - 0.5 / z - _series(g, z, terms)
    for step in range(_SHIFT):
        total = total - g.reciprocal(right + step)
    reflected = g.where(g.eq(angle, 0), math.nan, total - math.pi / g.tan(angle))
    return g.where(negative, reflected, total)
