"""The weight that interpolation gives an element, by its distance from a sample."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

from tensorcompat import ops
from tensorcompat.core.backend import Tensor

Filter: TypeAlias = Literal["linear", "cubic", "lanczos"]

# From this distance on, the weight is 0.
RADIUS = {"linear": 1, "cubic": 2, "lanczos": 3}
# PyTorch's slopes for Keys' cubic. With antialiasing it takes that of Pillow.
_SLOPE, _ANTIALIASED_SLOPE = -0.75, -0.5


def _near_cubic(distance: Tensor, slope: float) -> Tensor:
    """For a distance from 0 to 1."""
    factor = ops.sub(ops.mul(distance, slope + 2), slope + 3)
    return ops.add(ops.mul(ops.mul(factor, distance), distance), 1)


def _far_cubic(distance: Tensor, slope: float) -> Tensor:
    """For a distance from 1 to 2."""
    factor = ops.add(ops.mul(ops.sub(distance, 5), distance), 8)
    return ops.mul(ops.sub(ops.mul(factor, distance), 4), slope)


def cubic_weights(past: Tensor) -> list[Tensor]:
    """Of the four elements around a sample that lies `past` the second."""
    short = ops.sub(1, past)
    before, after = (_far_cubic(ops.add(gap, 1), _SLOPE) for gap in (past, short))
    return [before, _near_cubic(past, _SLOPE), _near_cubic(short, _SLOPE), after]


def weights_at(distance: Tensor, kind: Filter, antialias: bool) -> Tensor:
    """For distances from 0 to the filter's radius."""
    if kind == "linear":
        return ops.sub(1, distance)
    if kind == "cubic":
        slope = _ANTIALIASED_SLOPE if antialias else _SLOPE
        near, far = _near_cubic(distance, slope), _far_cubic(distance, slope)
        return ops.where(ops.le(distance, 1), near, far)
    angle = ops.mul(ops.clamp(distance, 1e-9), math.pi)
    third = ops.div(angle, RADIUS[kind])
    return ops.mul(ops.div(ops.sin(angle), angle), ops.div(ops.sin(third), third))
