"""GELU, as `x / 2 + |x| * (Φ(|x|) - 1 / 2)`, which suits nnabla's fastest product."""

from __future__ import annotations

import math

from tensorcompat.extend import Tensor
from tensorcompat_nnabla import functions as F
from tensorcompat_nnabla.kernels.elementwise import rebuilt
from tensorcompat_nnabla.kernels.tables import KERNELS

# The gradient of mul_n divides by its factors. This keeps them from 0, and is lost in rounding.
_OFFSET = 2.0**-30
# Below this size, one slow function takes less time than a dozen fast ones.
_LARGE = 4096
# A magnitude at which Φ has long reached 1.
_SATURATED = 20
_CUBIC_WEIGHT = 0.044715


@KERNELS.register("gelu")
def _gelu(x: Tensor, *, approximate: str) -> Tensor:
    # Quirk: nnabla's gelu is the tanh form.
    if approximate == "tanh" and x.size < _LARGE:
        return F.gelu(x)
    magnitude = F.abs(x)
    positive = F.add_scalar(magnitude, _OFFSET)
    rise = _approximate_rise(positive) if approximate == "tanh" else _exact_rise(magnitude)
    bend = rebuilt(F.mul_n(positive, F.add_scalar(rise, _OFFSET)))
    return F.add2(F.mul_scalar(x, 0.5), F.add_scalar(bend, -(_OFFSET**2)))


def _exact_rise(magnitude: Tensor) -> Tensor:
    return F.mul_scalar(F.erf(F.mul_scalar(magnitude, math.sqrt(0.5))), 0.5)


def _approximate_rise(positive: Tensor) -> Tensor:
    # Reciprocals take a tenth of the time of a power or a product, and sigmoid far less than tanh.
    # With q = b / p, the cubic p + p**3 / b is b / (q - b / (p + q)).
    b, p = 1 / _CUBIC_WEIGHT, F.minimum_scalar(positive, _SATURATED)
    q = F.r_div_scalar(p, b)
    divisor = F.add2(q, F.r_div_scalar(F.add2(p, q), -b))
    step = rebuilt(F.sigmoid(F.r_div_scalar(divisor, 2 * math.sqrt(2 / math.pi) * b)))
    return F.add_scalar(step, -0.5)
