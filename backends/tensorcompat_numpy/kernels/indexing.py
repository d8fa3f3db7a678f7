"""Kernels that read index values."""

from __future__ import annotations

import numpy as np

from tensorcompat.extend import Array, require_within
from tensorcompat_numpy.kernels.tables import KERNELS

KERNELS.update(
    nonzero=lambda mask: np.flatnonzero(mask).astype(np.int64, copy=False),
    take_at=lambda x, *indices: x[indices],
)


@KERNELS.register("check_index")
def _check_index(index: Array, *, size: int, negative: bool, complaint: str) -> Array:
    lowest = int(index.min())
    require_within(lowest, int(index.max()), size, negative, complaint)
    return index % size if lowest < 0 else index


@KERNELS.register("last_writer")
def _last_writer(index: Array, *, length: int) -> Array:
    writers = np.zeros(length, np.int64)
    np.maximum.at(writers, index, np.arange(1, len(index) + 1))
    return writers
