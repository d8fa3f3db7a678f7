"""Reductions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat.extend import Array, Shape
from tensorcompat_numpy.kernels.tables import KERNELS

_SHORT_SUM = 1024

KERNELS.update(
    amax=lambda x, dims: x.max(dims, keepdims=True),
    amin=lambda x, dims: x.min(dims, keepdims=True),
    prod=lambda x, dims: x.prod(dims, x.dtype, keepdims=True),
    any=lambda x, dims: x.any(dims, keepdims=True),
    all=lambda x, dims: x.all(dims, keepdims=True),
)


@KERNELS.register("sum")
def _sum(x: Array, *, dims: Shape) -> Any:
    # NumPy adds pairwise only along the fastest axis; along others, a long sum would lose digits.
    if x.dtype == np.float64 and math.prod(x.shape[dim] for dim in dims) > _SHORT_SUM:
        last = tuple(range(-len(dims), 0))
        return np.expand_dims(np.ascontiguousarray(np.moveaxis(x, dims, last)).sum(last), dims)
    wide = np.float64 if x.dtype.kind == "f" else x.dtype
    return np.add.reduce(x, dims, wide, keepdims=True).astype(x.dtype, copy=False)


@KERNELS.register("cumsum")
def _cumsum(x: Array, *, dim: int) -> Array:
    wide = np.float64 if x.dtype.kind == "f" else x.dtype
    return np.cumsum(x, dim, wide).astype(x.dtype, copy=False)
