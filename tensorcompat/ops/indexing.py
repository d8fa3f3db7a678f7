"""Indexing."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat import checks
from tensorcompat.backend import Tensor
from tensorcompat.dispatch import op
from tensorcompat.errors import ArgumentError
from tensorcompat.ops.movement import narrow, take_table

__all__ = ["getitem"]


@op(lambda x, key: x[key])
def getitem(x: Tensor, /, key: Any) -> Tensor:
    """`x[key]`, where the key is a slice or a tuple of slices.

    >>> tc.getitem(tc.asarray([1, 2, 3]), slice(None, None, -2))
    array([3, 1])
    """
    checks.tensor(x)
    parts = key if isinstance(key, tuple) else (key,)
    if len(parts) > len(x.shape) or not all(isinstance(part, slice) for part in parts):
        raise ArgumentError(
            f"key must be at most {len(x.shape)} slices; got {checks.describe(key)}"
        )
    for dim, part in enumerate(parts):
        positions = range(*part.indices(x.shape[dim]))
        if positions.step != 1:
            x = take_table(x, np.array(positions, np.int64), dim)
        elif len(positions) != x.shape[dim]:
            x = narrow(x, dim=dim, start=positions.start, length=len(positions))
    return x
