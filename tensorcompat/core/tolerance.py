"""How close a result has to be. docs/conformance.md explains the rule."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import HALVES, limits as limits

# The rounding error that one arithmetic step may make, in units of the dtype's epsilon.
ROUNDING_UNITS = 32
# Kernels compute a half in float32 and round once, and 32 units of bfloat16 would be 25%.
_HALF_ROUNDING_UNITS = 2
# A running sum of so many equal terms is off by up to 1.5e-5 in float32. Longer ones are widened.
MOST_FLOAT32_TERMS = 1024


def stored_as(dtype: str) -> str:
    """The dtype of the arrays that hold such values, since NumPy has no bfloat16."""
    return "float32" if dtype in HALVES else dtype


def rounded(values: Array, dtype: str) -> Array:
    """The nearest values of `dtype`, in an array of `stored_as(dtype)`."""
    with np.errstate(all="ignore"):
        if dtype != "bfloat16":
            return values.astype(dtype).astype(stored_as(dtype), copy=False)
        fractions, exponents = np.frexp(values.astype(np.float64))
        return np.asarray(np.ldexp(np.rint(fractions * 2**8), exponents - 8), np.float32)


def _units(dtype: str) -> int:
    return _HALF_ROUNDING_UNITS if dtype in HALVES else ROUNDING_UNITS


def noise_level(dtype: str) -> float:
    return _units(dtype) * limits(dtype).eps


def allowed_error(expected: Array, spread: Array, dtype: str) -> Array:
    """`spread` is how far each element moves when every step's operands err by `noise_level`.

    An infinity or NaN has no room for error.
    """
    underflow = _units(dtype) * limits(dtype).tiny
    allowed = noise_level(dtype) * np.abs(expected) + spread + underflow
    return np.where(np.isfinite(expected), allowed, 0)


@dataclass(frozen=True)
class Expectation:
    """A result as it should be. Where `allowed` is infinite, any value will do."""

    values: Array
    dtype: str
    allowed: Array
    # At a singularity, whether a gradient is infinite or NaN depends on the order of its terms.
    nan_equals_infinity: bool = False

    def excess(self, actual: Array) -> Array:
        """Each element's error as a multiple of what is allowed: above 1 is a failure."""
        with np.errstate(all="ignore"):
            nearest = rounded(self.values, self.dtype)
            if actual.dtype.kind != "f":
                return np.where(actual == nearest, 0.0, np.inf)
            ratio = np.abs(actual.astype(np.float64) - self.values) / self.allowed
            if np.isfinite(ratio).all() and np.isfinite(nearest).all():
                return np.asarray(ratio * (actual != nearest))
            same = (actual == nearest) | (np.isnan(actual) & np.isnan(nearest))
            if self.nan_equals_infinity:
                same |= ~np.isfinite(actual) & ~np.isfinite(nearest)
            ratio = np.where(np.isnan(ratio) | ~np.isfinite(nearest), np.inf, ratio)
            return np.where(same | np.isinf(self.allowed), 0.0, ratio)
