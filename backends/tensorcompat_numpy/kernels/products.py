"""Matrix products."""

from __future__ import annotations

import numpy as np

from tensorcompat.extend import Array
from tensorcompat_numpy.kernels.tables import KERNELS

# From this width on, BLAS works in blocks. Below it, it may keep one running sum.
_WIDE = 16
# Widening copies the operands, so the layers of ordinary models stay below this.
_MOST_TERMS = 4096


@KERNELS.register("matmul")
def _matmul(a: Array, b: Array) -> Array:
    is_thin = min(a.shape[-2], b.shape[-1]) < _WIDE
    if a.dtype == np.float32 and is_thin and a.shape[-1] > _MOST_TERMS:
        return np.asarray(np.matmul(a.astype(np.float64), b.astype(np.float64)), np.float32)
    return np.asarray(np.matmul(a, b))
