"""Seeded numbers for verification. Model files rely on these streams, so they must not change."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from tensorcompat.core.backend import Array, Function, Shape
from tensorcompat.ir.builtins import FACTS


def stream(shape: Sequence[int], *seed: int) -> Array:
    """float32 draws from [0, 1). NumPy keeps a generator's raw bits stable, but nothing more."""
    bits = np.random.PCG64(list(seed)).random_raw(math.prod(shape))
    return ((bits >> np.uint64(40)).astype(np.float32) / np.float32(2**24)).reshape(shape)


@dataclass(frozen=True)
class Draws:
    """The random numbers that both a source and its port are given.

    They depend only on the seed and the number of elements, so the order of the calls does not
    matter, and a recompute region gets the same ones again.
    """

    seed: int

    def uniform(self, shape: Sequence[int]) -> Array:
        return stream(shape, self.seed, 0, math.prod(shape))

    def normal(self, shape: Sequence[int]) -> Array:
        radius = np.sqrt(-2 * np.log1p(-self.uniform(shape).astype(np.float64)))
        angle = 2 * np.pi * stream(shape, self.seed, 1, math.prod(shape)).astype(np.float64)
        return np.asarray(radius * np.cos(angle), np.float32)

    def kept(self, shape: Sequence[int], p: float) -> Array:
        """Dropout's mask. An RNN's is drawn for (time, batch, features)."""
        return np.asarray(self.uniform(shape) >= np.float32(p))

    def substitutes(self) -> dict[str, Function]:
        """For each function of the vocabulary that draws, one that uses these numbers."""
        return {
            op: functools.partial(facts.with_draws, self)
            for op, facts in FACTS.items()
            if facts.with_draws
        }


def cotangent(shape: Shape, position: int) -> Array:
    """Random, since the gradient of a plain sum is often zero."""
    return np.asarray(2 * stream(shape, 2, position) - 1)


given_draws: ContextVar[Draws | None] = ContextVar("given_draws", default=None)


@contextmanager
def giving(draws: Draws) -> Iterator[None]:
    """Makes every port that is called inside use `draws`."""
    token = given_draws.set(draws)
    try:
        yield
    finally:
        given_draws.reset(token)
