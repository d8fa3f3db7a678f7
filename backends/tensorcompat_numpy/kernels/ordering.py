"""Kernels that rank values."""

from __future__ import annotations

import numpy as np

from tensorcompat.extend import Array
from tensorcompat_numpy.kernels.tables import KERNELS

KERNELS.update(
    argmax=lambda x, dims: x.argmax(dims[0], keepdims=True).astype(np.int64, copy=False),
    argmin=lambda x, dims: x.argmin(dims[0], keepdims=True).astype(np.int64, copy=False),
)


@KERNELS.register("argsort")
def _argsort(x: Array, *, dim: int, descending: bool) -> Array:
    if not descending:
        return np.argsort(x, dim, kind="stable").astype(np.int64, copy=False)
    # Reversing both before and after keeps equal values in their order.
    from_the_end = np.flip(_argsort(np.flip(x, dim), dim=dim, descending=False), dim)
    return np.asarray(x.shape[dim] - 1 - from_the_end)
