"""Random numbers."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from tensorcompat.extend import Array, Shape, load_backend, remembered
from tensorcompat_numpy.kernels.tables import KERNELS

_drawing = threading.Lock()


@KERNELS.register("uniform")
def _uniform(like: Array, *, shape: Shape) -> Array:
    """A `recompute` region draws again from a private generator, which no other thread moves."""
    backend: Any = load_backend("numpy")
    drawn: list[Array] = []

    def draw() -> Any:
        with _drawing:
            state = backend.generator.bit_generator.state
            drawn.append(backend.generator.random(shape, np.float32))
        return state

    state = remembered(draw)
    if not drawn:
        private = np.random.default_rng(0)
        private.bit_generator.state = state
        drawn.append(private.random(shape, np.float32))
    return np.asarray(drawn[0])
