"""What the original gave in one trial, and how far a port may be from it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tensorcompat.core.backend import Array, Shape
from tensorcompat.porting.verify import projections
from tensorcompat.porting.verify.run_once import (
    BUFFER,
    GRADIENT,
    INPUT_GRADIENT,
    NUMBER,
    OUTPUT,
    Observation,
)

OUTPUT_TOLERANCE = 1e-4
GRADIENT_TOLERANCE = 1e-3
NOISE_MULTIPLE = 4
# However noisy the source is, a port must come this close. Otherwise nothing could fail.
OUTPUT_LIMIT = 1e-2
GRADIENT_LIMIT = 0.3
# A gradient's scale is at least this share of the largest in its module.
FLOOR = 0.1
# Where a module's sums cancel, its gradients have a scale of this many times their rounding.
_ROUNDING_MULTIPLE = 1e5
# With so few elements, two nudges can miss most of the noise.
_FEW = 4

Key = tuple[str, str]


class Expected(NamedTuple):
    shape: Shape
    sketch: Array
    # How far the original's own result moves when its weights and inputs move by a few last bits.
    noise: float


@dataclass
class Trial:
    mode: str
    # How the inputs are made from the example. Both are empty for the example itself.
    sizes: dict[str, int]
    recipes: tuple[str, ...]
    expected: dict[Key, Expected]
    # Whole outputs, by name. Only a model's first trial keeps them.
    outputs: dict[str, Array] = field(default_factory=dict)
    # For each of them, the noise of the element that has the most.
    element_noise: dict[str, float] = field(default_factory=dict)
    # The Python numbers among the results, by name.
    numbers: dict[str, float] = field(default_factory=dict)
    # For the example: the magnitude that each tensor has on fresh inputs.
    usual: dict[Key, float] = field(default_factory=dict)
    # A sketch for each of the graph's computed nodes.
    nodes: Array = field(
        default_factory=lambda: np.zeros((0, 1 + projections.PROJECTIONS), "float32")
    )

    @property
    def label(self) -> str:
        sizes = "".join(f", {name} = {size}" for name, size in self.sizes.items())
        return f"{self.mode} mode, {'fresh inputs' if self.recipes else 'the example'}{sizes}"


class Comparison(NamedTuple):
    """`error`, `allowed` and the source's `noise` are relative to the tensor's scale."""

    trial: str
    kind: str
    name: str
    error: float
    allowed: float
    noise: float

    @property
    def ok(self) -> bool:
        return self.error <= self.allowed

    @property
    def is_value(self) -> bool:
        return self.kind in (OUTPUT, BUFFER)

    def __str__(self) -> str:
        what = f"{self.kind} {self.name}" if self.is_value else f"the gradient of {self.name}"
        return (
            f"{what.removeprefix('output ')} is off by {self.error:.1e} of its scale, "
            f"where {self.allowed:.1e} is allowed ({self.trial})"
        )


def relate(trials: Sequence[Trial]) -> None:
    """Gives each trial on the example its `usual` magnitudes."""
    fresh = {trial.mode: trial.expected for trial in trials if trial.recipes}
    for trial in trials:
        if not trial.recipes and trial.mode in fresh:
            trial.usual = {
                key: projections.magnitude(e.sketch) for key, e in fresh[trial.mode].items()
            }


def compare(trial: Trial, found: Observation) -> Iterator[Comparison]:
    for name, number in trial.numbers.items():
        given = found.get((NUMBER, name), np.array(math.inf))
        error = _relative(largest_difference(given, np.array(number)), abs(number))
        allowed = 0.0 if number.is_integer() else OUTPUT_TOLERANCE
        yield Comparison(trial.label, OUTPUT, name, error, allowed, 0.0)
    scales = _scales(trial)
    for key in {**trial.expected, **found}:
        kind, name = key
        if kind == NUMBER:
            continue
        expected, array = trial.expected.get(key), found.get(key)
        is_value = kind in (OUTPUT, BUFFER)
        allowed, noise = tolerance(kind), 0.0
        if expected is None:  # No gradient reached it in the source.
            error = math.inf if is_value or found[key].any() else 0.0
        elif (array is None and is_value) or (array is not None and array.shape != expected.shape):
            error = math.inf
        else:
            sketch = projections.sketch(np.zeros(0) if array is None else array)
            error = _relative(projections.distance(sketch, expected.sketch), scales[key])
            if array is not None and kind == OUTPUT and name in trial.outputs:
                yield _by_element(trial, name, array, scales[key])
            # An example such as all ones is full of ties, where any gradient is as good.
            limit = OUTPUT_LIMIT if is_value else GRADIENT_LIMIT if trial.recipes else math.inf
            noise = _relative(expected.noise, scales[key])
            allowed = max(allowed, min(NOISE_MULTIPLE * noise, limit))
        yield Comparison(trial.label, kind, name, error, allowed, noise)


def tolerance(kind: str) -> float:
    return OUTPUT_TOLERANCE if kind in (OUTPUT, BUFFER) else GRADIENT_TOLERANCE


def node_error(found: Array, expected: Array) -> float:
    """Between two sketches, of the scale of the second."""
    return _relative(projections.distance(found, expected), projections.magnitude(expected))


def _relative(difference: float, scale: float) -> float:
    return (difference / scale if scale else math.inf) if difference else 0.0


def _by_element(trial: Trial, name: str, found: Array, scale: float) -> Comparison:
    expected = trial.outputs[name]
    largest = float(np.abs(expected[projections.is_ordinary(expected)] * 1.0).max(initial=scale))
    noise = _relative(trial.element_noise[name], largest)
    least = OUTPUT_TOLERANCE if expected.dtype.kind == "f" else 0.0
    allowed = max(least, min(NOISE_MULTIPLE * noise, OUTPUT_LIMIT))
    error = _relative(largest_difference(found, expected), largest)
    return Comparison(trial.label, OUTPUT, f"an element of {name}", error, allowed, noise)


def largest_difference(found: Array, expected: Array) -> float:
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    ordinary = projections.is_ordinary(expected)
    if (ordinary != projections.is_ordinary(found)).any():
        return math.inf
    return float(np.abs(found[ordinary] - expected[ordinary]).max(initial=0))


def _scales(trial: Trial) -> dict[Key, float]:
    """A tensor that is mathematically zero holds only noise, so its neighbours give the scale."""
    largest: dict[tuple[str, ...], float] = {}
    for key, entry in trial.expected.items():
        for circle in _circles(key):
            largest[circle] = max(largest.get(circle, 0.0), projections.magnitude(entry.sketch))
    scales, rounding = {}, _rounding(trial.expected)
    for key, entry in trial.expected.items():
        scale, circles = projections.magnitude(entry.sketch), _circles(key)
        for width, circle in enumerate(circles):
            if (width == 0 and key[0] == GRADIENT) or entry.noise >= FLOOR * scale:
                scale = max(scale, FLOOR * largest[circle])
        if circles[0] in rounding:
            whole = max(largest[circles[-1]], _sum_of_terms(trial.expected))
            scale = max(scale, min(_ROUNDING_MULTIPLE * rounding[circles[0]], FLOOR * whole))
        # A norm of a constant example is zero, or else only its shift.
        if key[0] in (OUTPUT, BUFFER) and NOISE_MULTIPLE * entry.noise > OUTPUT_LIMIT * scale:
            scale = max(scale, trial.usual.get(key, 0.0))
        scales[key] = scale
    return scales


def _sum_of_terms(expected: Mapping[Key, Expected]) -> float:
    """What the inputs' gradients would add up to in one channel's, if they did not cancel."""
    inputs = [entry for (kind, _), entry in expected.items() if kind == INPUT_GRADIENT]
    return max(
        (projections.magnitude(e.sketch) * math.prod(e.shape) ** 0.5 for e in inputs), default=0
    )


def _rounding(expected: Mapping[Key, Expected]) -> dict[tuple[str, ...], float]:
    """By module, what rounding leaves of a gradient that is zero or has few elements.

    Before a norm, a shift's gradient is zero, and a gain's is only what the norm's `eps` leaves of
    a cancelling sum. That is no scale for the rounding of the terms.
    """
    found: dict[tuple[str, ...], float] = {}
    for key, entry in expected.items():
        is_zero = entry.noise >= FLOOR * projections.magnitude(entry.sketch)
        if key[0] == GRADIENT and (is_zero or math.prod(entry.shape) <= _FEW):
            module = _circles(key)[0]
            found[module] = max(found.get(module, 0.0), entry.noise)
    return found


def _circles(key: Key) -> list[tuple[str, ...]]:
    """The tensor's own module, and then ever wider ones with all that they hold."""
    kind, name = key
    family = kind if kind in (OUTPUT, BUFFER) else GRADIENT
    path = re.split("[./]", name)[:-1]
    wider = [(family, "all in", *path[:depth]) for depth in reversed(range(len(path) + 1))]
    return [(kind, "directly in", *path), *wider]
