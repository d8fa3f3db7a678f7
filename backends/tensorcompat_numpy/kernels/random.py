"""Random draws."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorcompat.extend import Array, Shape, load_backend, remembered
from tensorcompat_numpy.kernels.tables import KERNELS

_drawing = threading.Lock()


def _drawn(sample: Callable[[np.random.Generator], Any]) -> Array:
    """A `recompute` region draws again from a private generator, which no other thread moves."""
    backend: Any = load_backend("numpy")
    drawn: list[Array] = []

    def draw() -> Any:
        with _drawing:
            generator = backend.generator
            state = generator.bit_generator.state
            drawn.append(sample(generator))
        return state

    state = remembered(draw)
    if not drawn:
        private = np.random.default_rng(0)
        private.bit_generator.state = state
        drawn.append(sample(private))
    return np.asarray(drawn[0])


@KERNELS.register("uniform")
@KERNELS.register("rand")
def _rand(like: Array, *, shape: Shape, dtype: Any = "float32") -> Array:
    return _drawn(lambda generator: generator.random(shape, dtype))


@KERNELS.register("randn")
def _randn(like: Array, *, shape: Shape, dtype: Any) -> Array:
    return _drawn(lambda generator: generator.standard_normal(shape, dtype))


@KERNELS.register("randint")
def _randint(like: Array, *, shape: Shape, low: int, high: int) -> Array:
    return _drawn(lambda generator: generator.integers(low, high, shape, np.int64))


@KERNELS.register("randperm")
def _randperm(like: Array, *, n: int) -> Array:
    return _drawn(lambda generator: generator.permutation(np.arange(n, dtype=np.int64)))
