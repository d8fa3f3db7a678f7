"""Seeded numbers for verification. Model files rely on these streams, so they must not change."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

import numpy as np

from tensorcompat.autodiff.transforms import remembered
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
        return stream(shape, self.seed, 0, *self._key(math.prod(shape)))

    def normal(self, shape: Sequence[int]) -> Array:
        key = self._key(math.prod(shape))
        first, second = (stream(shape, self.seed, part, *key).astype(np.float64) for part in (0, 1))
        return np.asarray(np.sqrt(-2 * np.log1p(-first)) * np.cos(2 * np.pi * second), np.float32)

    def _key(self, size: int) -> tuple[int, ...]:
        return (size,)

    def at(self, place: Hashable) -> Draws:
        """For a framework that replays code: a draw at the same `place` gives the same numbers."""
        return self

    def restart(self) -> None:
        """Comes before each run of a model."""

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


@dataclass(frozen=True)
class SeparateDraws(Draws):
    """Each draw has a stream of its own, named by its size and its turn among that size."""

    # If it is given, only the draw of this size and turn has one, and all others share theirs.
    only: tuple[int, int] | None = None
    # By size: how many draws this run has made.
    counts: Counter[int] = field(default_factory=Counter)
    _turns: dict[Hashable, int] = field(default_factory=dict)
    _place: Hashable = None

    def _key(self, size: int) -> tuple[int, ...]:
        if self._place is None:
            turn = remembered(lambda: self._next_turn(size))
        elif (turn := self._turns.get((self._place, size), -1)) < 0:
            turn = self._turns[self._place, size] = self._next_turn(size)
        if self.only is None:
            return size, 2 + turn
        return (size, 1) if self.only == (size, turn) else (size,)

    def _next_turn(self, size: int) -> int:
        self.counts[size] += 1
        return self.counts[size] - 1

    def at(self, place: Hashable) -> Draws:
        return replace(self, _place=place)

    def restart(self) -> None:
        self.counts.clear()
        self._turns.clear()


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
