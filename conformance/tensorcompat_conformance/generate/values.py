"""The values that fill generated tensors. Each regime aims at one way in which frameworks fail."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tensorcompat.core.backend import Array, Shape

Generator = np.random.Generator

_BOUNDS = (-6.0, -3.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0, 6.0, 20.0)


def _signs(rng: Generator, shape: Shape) -> Array:
    """Often all alike, which is when a sentinel or an initial value leaks."""
    return np.asarray(
        rng.choice([(-1.0,), (1.0,), (-1.0, 1.0), (-1.0, 1.0)][rng.integers(4)], shape)
    )


def _sprinkled(*specials: float) -> Callable[[Generator, Shape], Array]:
    def fill(rng: Generator, shape: Shape) -> Array:
        chosen = rng.random(shape) < rng.choice([0.25, 0.25, 0.9])
        return np.where(chosen, rng.choice(specials, shape), rng.standard_normal(shape))

    return fill


def _about(*means: float) -> Callable[[Generator, Shape], Array]:
    return lambda rng, shape: rng.choice(means) + rng.standard_normal(shape)


def _magnitudes(low: float, high: float) -> Callable[[Generator, Shape], Array]:
    return lambda rng, shape: _signs(rng, shape) * 10 ** rng.uniform(low, high, shape)


# In the order that failures shrink towards.
FLOAT_REGIMES: dict[str, Callable[[Generator, Shape], Array]] = {
    "small integers": lambda rng, shape: rng.integers(-2, 4, shape),
    "ordinary": lambda rng, shape: rng.standard_normal(shape) * rng.choice([1.0, 1.0, 2.5]),
    "halves": lambda rng, shape: rng.integers(-7, 8, shape) / 2,
    "on a bound": lambda rng, shape: rng.choice(_BOUNDS, shape),
    "wide": lambda rng, shape: rng.uniform(-120, 120, shape),
    "tiny": _magnitudes(-7, -3),
    "large": _magnitudes(8, 10),
    "large mean": _about(-1e2, 1e3, 1e4),
    "minus infinity": _sprinkled(-np.inf),
    "infinities": _sprinkled(-np.inf, np.inf),
    "NaN": _sprinkled(np.nan),
    "huge": _magnitudes(28, 31),
    "minute": _magnitudes(-31, -28),
}
# Their squares leave the range of float32, so only a generator that asks for them gets them.
EXTREMES = ("huge", "minute")
# Ordinary values are the best conditioned, so they show the smallest errors.
REGIME_MIX = (
    "small integers",
    *["ordinary"] * 7,
    *(name for name in list(FLOAT_REGIMES)[2:] if name not in EXTREMES),
)


# The same aims, within the digits and the range of a half.
_HALF_REGIMES = {
    "bfloat16": {"large mean": _about(-8, 16)},
    "float16": {
        "large mean": _about(-20, 50),
        "tiny": _magnitudes(-2, -1),
        "large": _magnitudes(1, 2),
        "huge": _magnitudes(3, 4),
        "minute": _magnitudes(-4, -3),
    },
}


def fill(rng: Generator, shape: Shape, dtype: str, regime: str, half: str | None = None) -> Array:
    """`half` is the dtype that the case's floats will be rounded to, if any."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < rng.choice([0.0, 0.5, 0.5, 0.5, 1.0]))
    if dtype.startswith("float"):
        regimes = FLOAT_REGIMES | _HALF_REGIMES[half] if half else FLOAT_REGIMES
        return np.asarray(regimes[regime](rng, shape), np.float64)
    # Large integers show a detour through floats: they need more bits than a float of their size.
    large = 2**7 if half else 2**26 if dtype == "int32" else 2**55
    limit = {"small integers": 3, "wide": 120, "large": large}.get(regime, 9)
    return np.asarray(rng.integers(-limit, limit + 1, shape))


def finite(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 1)
