"""Writes a constant so that it can follow the batch, where its values have a simple pattern."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.extend import Array
from tensorcompat.porting.frontend import Builder

# An index table has a row for each axis that it indexes.
_MOST_ROWS = 8


def constant(g: Builder, array: Array) -> Any:
    if not array.size or (array == array.flat[0]).all():
        return g.constant(array)
    core = _without_repeats(array)
    if _is_counting(core):
        value = g.reshape(g.arange(core.size, dtype=core.dtype.name), core.shape)
    elif core.ndim > 1 and len(core) <= _MOST_ROWS and any(map(_counts_along_an_axis, core)):
        value = g.stack([constant(g, row) for row in core])
    else:
        value = g.constant(core)
    return value if core.shape == array.shape else g.broadcast_to(value, array.shape)


def _without_repeats(array: Array) -> Array:
    for axis in range(array.ndim):
        first = array.take([0], axis)
        if (array == first).all():
            array = first
    return array


def _is_counting(array: Array) -> bool:
    return array.dtype.kind != "b" and np.array_equal(array.ravel(), np.arange(array.size))


def _counts_along_an_axis(row: Array) -> bool:
    core = _without_repeats(row)
    return core.size > 1 and _is_counting(core)
