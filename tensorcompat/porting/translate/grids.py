"""Reading images at places that a tensor gives, for the frontends."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tensorcompat.ir.builder import Value
from tensorcompat.porting.translate.formulas import Formulas

# The slope of Keys' cubic kernel that PyTorch and OneFlow take.
CUBIC = -0.75

# An integer position along one axis, its weight, and whether it lies in the image.
Tap = tuple[Any, Any, Any]


def cubic(g: Formulas, distance: Value, slope: float = CUBIC) -> Any:
    """Keys' kernel, at distances that are not negative."""
    near = (distance * (slope + 2) - (slope + 3)) * g.square(distance) + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * slope
    return g.where(g.le(distance, 1), near, g.where(g.lt(distance, 2), far, 0.0))


@dataclass
class Axis:
    g: Formulas
    length: Any
    # "zeros", "border" or "reflection".
    padding: str = "zeros"
    aligned: bool = False

    def in_pixels(self, place: Value) -> Any:
        """From the range of -1 to 1."""
        if self.aligned:
            return (place + 1) / 2 * (self.length - 1)
        return ((place + 1) * self.length - 1) / 2

    def taps(self, place: Value, mode: str = "bilinear") -> list[Tap]:
        g = self.g
        if mode == "bicubic":
            places = [g.floor(place) + offset for offset in range(-1, 3)]
            return [self._tap(self.folded(at), cubic(g, g.abs(place - at))) for at in places]
        place = self.folded(place)
        if mode == "nearest":
            return [self._tap(g.round(place), g.ones_like(place))]
        low = g.floor(place)
        return [self._tap(low, low + 1 - place), self._tap(low + 1, place - low)]

    def folded(self, place: Value) -> Any:
        g = self.g
        if self.padding == "reflection":
            start = 0.0 if self.aligned else -0.5
            span = g.call("size.max", self.length - 1, 1) if self.aligned else self.length
            offset = g.negated_where(g.lt(place, start), place - start)
            offset = g.remainder(offset, 2 * span)
            place = g.where(g.lt(offset, span), offset, 2 * span - offset) + start
        return place if self.padding == "zeros" else g.saturated(place, 0, self.length - 1)

    def _tap(self, place: Value, weight: Value) -> Tap:
        g = self.g
        inside = g.logical_and(g.ge(place, 0), g.lt(place, self.length))
        return g.astype(g.where(inside, place, 0.0), "int64"), g.where(inside, weight, 0.0), inside


def sampled(g: Formulas, pixels: Value, image: Value, axes: Sequence[tuple[Any, list[Tap]]]) -> Any:
    """`pixels` has a row of channels for each pixel of each image. `axes` has lengths and taps."""
    total = None
    for corner in itertools.product(*(taps for _, taps in axes)):
        row = image
        for (length, _), (place, _, _) in zip(axes, corner, strict=True):
            row = row * length + place
        weight = math.prod((weight for _, weight, _ in corner[1:]), start=corner[0][1])
        # A weight of 0 would not hide a NaN in the pixel that stands in for one outside.
        inside = g.unsqueeze(functools.reduce(g.logical_and, (tap[2] for tap in corner)), -1)
        term = g.where(inside, g.embedding(row, pixels), 0.0) * g.unsqueeze(weight, -1)
        total = term if total is None else total + term
    return total


def pixel_rows(g: Formulas, x: Value) -> Any:
    return g.flatten(g.transpose(g.flatten(x, 2), 1, 2), 0, 1)


def read_at(g: Formulas, x: Value, axes: Sequence[Axis], places: Sequence[Value], mode: str) -> Any:
    """As (batch, channels, points). `places` has a (batch, points) in pixels for each axis."""
    taps = [(axis.length, axis.taps(place, mode)) for axis, place in zip(axes, places, strict=True)]
    images = g.unsqueeze(g.arange(g.size(x, 0)), 1)
    return g.transpose(sampled(g, pixel_rows(g, x), images, taps), 1, 2)


def places_in(g: Formulas, grid: Value, axes: Sequence[Axis]) -> list[Any]:
    """A grid's points run from -1 to 1, and name the last axis first."""
    points = g.items(g.unbind(g.flatten(grid, 1, -2), -1), len(axes))
    return [axis.in_pixels(point) for axis, point in zip(axes, reversed(points), strict=True)]


def affine_grid(
    g: Formulas, theta: Value, dtype: str, lengths: Sequence[Any], aligned: bool
) -> Any:
    """As (batch, points, axes)."""
    lengths = tuple(lengths)
    columns = [g.ones(lengths, dtype=dtype)]
    for dim, length in enumerate(lengths):
        extent = g.call("size.max", length - 1, 1) if aligned else length
        line = (g.arange(length, dtype=dtype) * 2 - (length - 1)) / extent
        columns.insert(0, g.broadcast_to(g.along(line, dim, len(lengths)), lengths))
    return g.matmul(g.flatten(g.stack(columns, -1), 0, -2), g.transpose(theta, 1, 2))
