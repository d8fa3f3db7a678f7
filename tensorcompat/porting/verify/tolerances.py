"""Compares the results of two runs, and says how far apart they may be."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.porting.verify import projections
from tensorcompat.porting.verify.noise import Nudge, nudges
from tensorcompat.porting.verify.results import Results, Sketch
from tensorcompat.porting.verify.run_once import BUFFER, GRADIENT, INPUT_GRADIENT, NODE, OUTPUT, Key


class Precision(NamedTuple):
    """Each is relative to a tensor's scale."""

    values: float
    gradients: float
    # How far the operands are moved to measure the noise. It exceeds the rounding of a long sum.
    nudge: float
    # A gradient's scale is at least this share of the model's largest. Some are zero but for
    # rounding inside one kernel, as that of a bias before a batch norm, which no nudge shows.
    floor: float = 0.0


FLOAT64 = Precision(1e-9, 1e-9, 2.0**-42, 1e-4)
# Frameworks keep some constants in float32 even when they compute in float64.
FLOAT32_CONSTANTS = Precision(3e-7, 3e-7, 2.0**-42, 1e-4)
ONE_NODE = Precision(5e-5, 5e-5, 2.0**-19)
# A source's own kernels round more than ops may, and its gradients have passed through many.
# Its floor allows 8 eps of the largest gradient.
FLOAT32_SOURCE = Precision(1e-4, 3e-4, 2.0**-19, 3e-3)
END_TO_END = Precision(1e-4, 1e-3, 2.0**-19)
# An output's element, relative to the largest.
ELEMENT, ELEMENT_TOLERANCE = "element", 1e-4
NOISE_MULTIPLE = 4
# A gradient's scale is at least this share of the largest in its module.
_FLOOR = 0.1
VALUES = (OUTPUT, BUFFER, NODE)


class Comparison(NamedTuple):
    """`error`, `tolerance` and `noise` are relative to the tensor's scale."""

    trial: str
    kind: str
    name: str
    error: float
    tolerance: float
    noise: float = 0.0

    @property
    def allowed(self) -> float:
        return max(self.tolerance, NOISE_MULTIPLE * self.noise)

    @property
    def ok(self) -> bool:
        return self.error <= self.allowed and (self.error < math.inf or self.noise == math.inf)

    @property
    def is_value(self) -> bool:
        return self.kind not in (GRADIENT, INPUT_GRADIENT)

    @property
    def is_noise(self) -> bool:
        """Whether rounding decides the result, as at a tie or where all terms cancel."""
        return self.ok and self.error > self.tolerance and self.noise >= _FLOOR

    def __str__(self) -> str:
        prefixes = {
            OUTPUT: "",
            NODE: "the result of ",
            BUFFER: "buffer ",
            ELEMENT: "an element of ",
        }
        name = f"node {self.name}" if self.kind == NODE and self.name.isdigit() else self.name
        return (
            f"{prefixes.get(self.kind, 'the gradient of ')}{name} is off by {self.error:.1e} "
            f"of its scale, where {self.allowed:.1e} is allowed ({self.trial})"
        )


def all_ok(comparisons: Iterable[Comparison]) -> bool:
    return all(comparison.ok for comparison in comparisons)


def largest_error(comparisons: Iterable[Comparison], *, values: bool) -> float:
    """Among values or among gradients."""
    errors = (c.error for c in comparisons if c.is_value == values and not c.is_noise)
    return max(errors, default=0.0)


def compare(
    label: str,
    expected: Results,
    found: Results,
    precision: Precision,
    noise: Mapping[Key, float] = {},
) -> list[Comparison]:
    """A gradient that either lacks counts as zero. Only the nodes that `expected` has count."""
    comparisons = [*_numbers(label, expected, found), *_elements(label, expected, found, noise)]
    scales = _scales(expected.sketches, precision)
    extra = (key for key in found.sketches if key[0] in (OUTPUT, BUFFER, GRADIENT, INPUT_GRADIENT))
    for key in dict.fromkeys([*expected.sketches, *extra]):
        wanted, given = expected.sketches.get(key), found.sketches.get(key)
        tolerance = precision.values if key[0] in VALUES else precision.gradients
        fits = wanted.shape == given.shape if wanted and given else key[0] not in VALUES
        if fits:
            moved = noise.get(key, 0.0)
            # Relative to a tensor of zeros, any noise would be infinite and excuse any error.
            scale = scales(key) or moved
            error = relative(_distance(wanted, given), scale)
            comparisons.append(Comparison(label, *key, error, tolerance, relative(moved, scale)))
        else:
            comparisons.append(Comparison(label, *key, math.inf, tolerance))
    return comparisons


def compare_with_noise(
    label: str,
    expected: Results,
    found: Results,
    precision: Precision,
    rerun: Callable[[Nudge], Results],
    noise: Mapping[Key, float] = {},
) -> list[Comparison]:
    """Measures the noise only if the results differ. `rerun` runs the graph."""
    comparisons = compare(label, expected, found, precision, noise)
    if all_ok(comparisons):
        return comparisons
    noise, runs = dict(noise), map(rerun, nudges(precision.nudge))
    usual = next(runs)
    for nudged in runs:
        for key, sketch in usual.sketches.items():
            noise[key] = max(noise.get(key, 0.0), _distance(sketch, nudged.sketches.get(key)))
        for name, array in usual.outputs.items():
            if array.shape == nudged.outputs[name].shape:
                moved = largest_difference(nudged.outputs[name], array)
                noise[ELEMENT, name] = max(noise.get((ELEMENT, name), 0.0), moved)
        if all_ok(comparisons := compare(label, expected, found, precision, noise)):
            break
    return comparisons


def relative(difference: float, scale: float) -> float:
    return (difference / scale if scale else math.inf) if difference else 0.0


def sketch_error(found: Array, expected: Array) -> float:
    """Between two sketches, of the scale of the second."""
    return relative(projections.distance(found, expected), projections.magnitude(expected))


def largest_difference(found: Array, expected: Array) -> float:
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    ordinary = projections.is_ordinary(expected)
    if (ordinary != projections.is_ordinary(found)).any():
        return math.inf
    return float(np.abs(found[ordinary] - expected[ordinary]).max(initial=0))


def _distance(first: Sketch | None, second: Sketch | None) -> float:
    if first and second:
        return projections.distance(first.values, second.values)
    return max(sketch.magnitude if sketch else 0.0 for sketch in (first, second))


def _numbers(label: str, expected: Results, found: Results) -> Iterator[Comparison]:
    for name, number in expected.numbers.items():
        difference = largest_difference(
            np.array(found.numbers.get(name, math.inf)), np.array(number)
        )
        tolerance = 0.0 if number.is_integer() else ELEMENT_TOLERANCE
        yield Comparison(label, OUTPUT, name, relative(difference, abs(number)), tolerance)


def _elements(
    label: str, expected: Results, found: Results, noise: Mapping[Key, float]
) -> Iterator[Comparison]:
    for name, wanted in expected.outputs.items():
        if name in found.outputs and found.outputs[name].shape == wanted.shape:
            largest = float(np.abs(wanted[projections.is_ordinary(wanted)] * 1.0).max(initial=0))
            error = relative(largest_difference(found.outputs[name], wanted), largest)
            kinds = {wanted.dtype.kind, found.outputs[name].dtype.kind}
            tolerance = ELEMENT_TOLERANCE if kinds == {"f"} else 0.0
            moved = relative(noise.get((ELEMENT, name), 0.0), largest)
            yield Comparison(label, ELEMENT, name, error, tolerance, moved)


def _scales(sketches: Mapping[Key, Sketch], precision: Precision) -> Callable[[Key], float]:
    def module(key: Key) -> str:
        return re.sub(r"[^./]*$", "", key[1]) if key[0] == GRADIENT else f"input {key[1]}"

    largest: dict[str, float] = {}
    for key, sketch in sketches.items():
        if key[0] in (GRADIENT, INPUT_GRADIENT):
            largest[module(key)] = max(largest.get(module(key), 0.0), sketch.magnitude)
    floor = precision.floor * max(largest.values(), default=0.0)

    def scale(key: Key) -> float:
        own = sketches[key].magnitude if key in sketches else 0.0
        return own if key[0] in VALUES else max(own, _FLOOR * largest.get(module(key), 0.0), floor)

    return scale
