"""Checks a slope against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorcompat.core.backend import Array

_STEP = 1e-6
# A wrong rule is wrong at any step. The rounding of terms that cancel fades at a longer one, and a
# shorter one stays between the jumps of a remainder by a small divisor.
_STEPS = (_STEP, 16 * _STEP, _STEP / 1024)


def terms(arrays: Sequence[Array], weights: Sequence[Any]) -> Array:
    """Those of a weighted sum. They are kept apart, since each has a rounding error of its own."""
    return np.concatenate([np.ravel(x * weight) for x, weight in zip(arrays, weights, strict=True)])


def disagreement(slopes: Array, measure: Callable[[float], Array]) -> str | None:
    """How the sum of `slopes` differs from the slope of the sum of `measure` at 0, if it does."""
    # Dense steps, as of a rounded quotient, look like a slope until one comes closer.
    if not slopes.any() and np.array_equal(measure(-(_STEP**2)), measure(_STEP**2)):
        return None
    if all(_disagreement(slopes, measure, step) for step in _STEPS):
        return _disagreement(slopes, measure, _STEP)
    return None


def _disagreement(slopes: Array, measure: Callable[[float], Array], step: float) -> str | None:
    before, here, after = (measure(k * step) for k in (-1, 0, 1))
    backward, forward = (here - before) / step, (after - here) / step
    slope, estimate = slopes.sum(), (backward.sum() + forward.sum()) / 2
    # The one-sided differences part at a kink, under strong curvature and by rounding.
    doubt = np.abs(forward - backward).sum() + 1e-8 * (np.abs(here).sum() + 1)
    if abs(slope - estimate) > doubt + 1e-6 * np.abs(slopes).sum():
        return f"the rules give the slope {slope:.9g}, and finite differences {estimate:.9g}"
    return None
