"""Running products, searches and counts."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.extend import Array
from tensorcompat_numpy.kernels.tables import KERNELS

KERNELS.update(
    count_bins=lambda bins, length: np.bincount(bins, minlength=length).astype(np.int64),
    repeat_each=lambda x, dim, count: x.repeat(count, dim),
    repeated_positions=lambda counts, length: np.arange(len(counts), dtype=np.int64).repeat(counts),
)


@KERNELS.register("cumprod")
def _cumprod(x: Array, *, dim: int) -> Array:
    wide = np.float64 if x.dtype.kind == "f" else x.dtype
    return np.cumprod(x, dim, wide).astype(x.dtype, copy=False)


@KERNELS.register("searchsorted")
def _searchsorted(rows: Array, values: Array, *, right: bool) -> Any:
    if rows.ndim > 1:
        return NotImplemented
    return rows.searchsorted(values, "right" if right else "left").astype(np.int64, copy=False)
