"""How close a result has to be. docs/conformance.md explains the rule."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tensorcompat.core.backend import Array

# The rounding error that one arithmetic step may make, in units of the dtype's epsilon.
ROUNDING_UNITS = 32
# A running sum of so many equal terms is off by up to 1.5e-5 in float32. Longer ones are widened.
MOST_FLOAT32_TERMS = 1024


def noise_level(dtype: str) -> float:
    return ROUNDING_UNITS * float(np.finfo(dtype).eps)


def allowed_error(expected: Array, spread: Array, dtype: str) -> Array:
    """`spread` is how far each element moves when every step's operands err by `noise_level`.

    An infinity or NaN has no room for error.
    """
    underflow = ROUNDING_UNITS * float(np.finfo(dtype).tiny)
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
            rounded = self.values.astype(self.dtype)
            if actual.dtype.kind != "f":
                return np.where(actual == rounded, 0.0, np.inf)
            ratio = np.abs(actual.astype(np.float64) - self.values) / self.allowed
            if np.isfinite(ratio).all() and np.isfinite(rounded).all():
                return np.asarray(ratio * (actual != rounded))
            same = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
            if self.nan_equals_infinity:
                same |= ~np.isfinite(actual) & ~np.isfinite(rounded)
            ratio = np.where(np.isnan(ratio) | ~np.isfinite(rounded), np.inf, ratio)
            return np.where(same | np.isinf(self.allowed), 0.0, ratio)
