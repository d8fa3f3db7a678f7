"""Checks of the optimisers' settings. Each returns the setting in its normal form."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tensorcompat.core import checks
from tensorcompat.core.errors import ArgumentError

Check = Callable[[Any, str], Any]


def finite(value: Any, name: str) -> float:
    if not math.isfinite(checked := checks.number(value, name)):
        raise ArgumentError(f"{name} must be finite; got {checked}")
    return float(checked)


def not_negative(value: Any, name: str) -> float:
    return checks.number(finite(value, name), name, minimum=0)


def decay_rates(value: Any, name: str) -> tuple[float, float]:
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        raise ArgumentError(f"{name} must be two numbers; got {checks.describe(value)}")
    first, second = (finite(rate, f"each of {name}") for rate in value)
    if not (0 <= first < 1 and 0 <= second < 1):
        raise ArgumentError(f"each of {name} must be at least 0 and below 1; got {first, second}")
    return first, second
