"""Running a `recompute` region again, and telling whether it did the same."""

from __future__ import annotations

import math
import pickle
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tensorcompat.core.backend import Array, Shape
from tensorcompat.core.errors import ArgumentError

T = TypeVar("T")

_DIFFERS = (
    "recompute: fn must do the same on each call, and it did not when the backward pass ran it "
    "again. It may draw from a generator of its own, count its calls or read something that has "
    "changed since, or another thread may have drawn random numbers meanwhile. Compute what "
    "varies outside fn, and pass it as an argument"
)


class Generator(NamedTuple):
    """A source of random numbers that can be rewound."""

    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]


@contextmanager
def rewound(states: Sequence[tuple[Generator, Any]]) -> Iterator[None]:
    present = [(generator, generator.get_state()) for generator, _ in states]
    try:
        for generator, state in states:
            generator.set_state(state)
        yield
    finally:
        for generator, state in present:
            generator.set_state(state)


class Repeater:
    """Replays what a region draws from Python's and NumPy's global generators."""

    def __init__(self) -> None:
        self._drawn: list[tuple[Generator, Any]] = []

    def first(self, function: Callable[[], T]) -> T:
        generators = (
            Generator(random.getstate, random.setstate),
            Generator(lambda: np.random.get_state(legacy=False), np.random.set_state),
        )
        before = [(generator, generator.get_state()) for generator in generators]
        result = function()
        self._drawn = [
            (generator, state)
            for generator, state in before
            if pickle.dumps(generator.get_state()) != pickle.dumps(state)
        ]
        return result

    def again(self, attempt: Callable[[], T | None]) -> T:
        """`attempt` runs the region, and gives None if it did not do the same."""
        # The draws may have been another thread's, which a rewind would make it repeat.
        may_be_others = bool(self._drawn) and threading.active_count() > 1
        if may_be_others and (result := attempt()) is not None:
            return result
        with rewound(self._drawn):
            result = attempt()
        if result is None:
            raise ArgumentError(_DIFFERS)
        return result


class Fingerprint(NamedTuple):
    """Sums over a tensor's elements, laid out as a square, so that a new order shows too."""

    shape: Shape
    parts: Sequence[Any]

    @classmethod
    def of(cls, x: Any) -> Fingerprint:
        """`x` is a NumPy array, or a tensor with the same methods. Its device is not waited for."""
        flat = x.reshape(-1)
        side = math.isqrt(flat.shape[0])
        square = flat[: side * side].reshape(side, side)
        with np.errstate(all="ignore"):
            return cls(tuple(x.shape), (square.sum(0), square.sum(1), flat[side * side :] * 1))

    def matches(
        self, other: Fingerprint, tolerance: float, read: Callable[[Any], Array] = np.asarray
    ) -> bool:
        """`tolerance` is relative to the largest sum."""
        if self.shape != other.shape:
            return False
        first, second = (np.concatenate([*map(read, x.parts)]) for x in (self, other))
        if first.dtype != second.dtype:
            return False
        scale = float(np.abs(first[np.isfinite(first)]).max(initial=0))
        with np.errstate(all="ignore"):
            return bool(np.allclose(first, second, 0, tolerance * scale, equal_nan=True))
