"""Built models on NumPy use the generic host."""

from __future__ import annotations

import numpy as np

from tensorcompat.extend import Array


def overwrite(old: Array, new: Array) -> Array:
    np.copyto(old, new)
    return old
