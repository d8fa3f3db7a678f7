"""The error function, which NumPy lacks: a Taylor series about the nearest point of a grid."""

from __future__ import annotations

import functools
import math

import numpy as np

from tensorcompat.extend import Array
from tensorcompat_numpy.kernels.tables import KERNELS

_POINTS_PER_UNIT = 64
# From here on, erf rounds to 1 in float64.
_END = 6
# With steps of at most 1/128, the next term is below the dtype's rounding error.
_TERMS = {"float32": 5, "float64": 9}


@functools.cache
def _coefficients(dtype: str) -> Array:
    """Row n holds, for each point, the nth derivative over n!."""
    points = np.arange(_END * _POINTS_PER_UNIT + 1) / _POINTS_PER_UNIT
    derivatives = [np.array([math.erf(point) for point in points])]
    derivatives.append(2 / math.sqrt(math.pi) * np.exp(-(points**2)))
    # Differentiating y'' = -2xy' n times gives each derivative from the two before it.
    for n in range(_TERMS[dtype] - 2):
        derivatives.append(-2 * (points * derivatives[-1] + n * derivatives[-2]))
    return np.array([row / math.factorial(n) for n, row in enumerate(derivatives)], dtype)


@KERNELS.register("erf")
def _erf(x: Array) -> Array:
    size = np.minimum(np.abs(x.reshape(-1)), _END)
    nearest = np.rint(np.fmin(size, _END) * _POINTS_PER_UNIT)
    step, index = size - nearest / _POINTS_PER_UNIT, nearest.astype(np.intp)
    total = np.zeros_like(step)
    for row in _coefficients(x.dtype.name)[::-1]:
        total *= step
        total += row.take(index)
    return np.asarray(np.copysign(total.reshape(x.shape), x))
