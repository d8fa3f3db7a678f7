"""A few seeded random projections that stand for a whole tensor. Model files hold them."""

from __future__ import annotations

import functools
import math

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.porting.source.seeded_random import stream

PROJECTIONS = 8
# Beyond this a value is a mask's filler, whose size would hide all the other elements.
HUGE = 1e30


def sketch(array: Array) -> Array:
    """The root mean square, and then the projections.

    The distance between two tensors' projections estimates that between the tensors, also if one
    is the other transposed or negated.
    """
    flat = _tamed(np.asarray(array, array.dtype if array.dtype.kind == "f" else np.float64).ravel())
    if not flat.size:
        return np.zeros(1 + PROJECTIONS)
    # As a matrix, it is projected from both sides, which needs few random numbers.
    width = math.isqrt(flat.size - 1) + 1
    rows = flat.size // width
    across, down = _directions(width, 0), _directions(rows + 1, 1)
    squares, projections = 0.0, np.zeros(PROJECTIONS)
    for start in range(0, rows + 1, 256):
        block = flat[start * width : (start + 256) * width].astype(np.float64, copy=False)
        squares += float(block @ block)
        if block.size % width:
            block = np.concatenate([block, np.zeros(-block.size % width)])
        projected = block.reshape(-1, width) @ across
        projections += (projected * down[start : start + len(projected)]).sum(0)
    return np.asarray(np.concatenate([[math.sqrt(squares)], projections]) / math.sqrt(flat.size))


def magnitude(of: Array) -> float:
    return float(of[0])


def distance(first: Array, second: Array) -> float:
    """The root mean square of the difference between two tensors, from their sketches."""
    own, *projected = np.subtract(first, second, dtype=np.float64).tolist()
    return max(math.hypot(*projected) / math.sqrt(len(projected)), abs(float(own)))


def is_ordinary(array: Array) -> Array:
    return np.asarray(np.abs(array) < HUGE)


def _tamed(flat: Array) -> Array:
    """Each kind of extraordinary value becomes a multiple of the others' largest magnitude."""
    if not flat.size or -HUGE < flat.min() <= flat.max() < HUGE:
        return flat
    ordinary = is_ordinary(flat)
    unit = np.abs(flat[ordinary]).max(initial=0) or 1
    return np.where(ordinary, flat, unit * np.where(np.isnan(flat), 2, np.sign(flat)))


@functools.lru_cache(maxsize=64)
def _directions(length: int, side: int) -> Array:
    """Signs, so that every element counts alike."""
    return np.where(stream((length, PROJECTIONS), 3, side) < 0.5, -1.0, 1.0)
