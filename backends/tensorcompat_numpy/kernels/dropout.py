"""Random numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.extend import Array, Shape, load_backend
from tensorcompat_numpy.kernels.tables import KERNELS


@KERNELS.register("uniform")
def _uniform(like: Array, *, shape: Shape) -> Array:
    backend: Any = load_backend("numpy")
    return np.asarray(backend.generator.random(shape, np.float32))
