"""Blocks of code whose random draws follow a seed of their own."""

from __future__ import annotations

import copy
import threading
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import numpy as np

from tensorcompat.core import checks, plugins
from tensorcompat.core.dispatch import public
from tensorcompat.core.errors import PortError


class SeededBlock:
    """One `with seeded(seed)`.

    A backend's draw depends only on `seed` and on `next_draw`, so a functional generator can fold
    the count into its key.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        # For a backend that seeds its own generators instead: those seeded, and how to undo that.
        self.generators: set[Hashable] = set()
        self.cleanup = ExitStack()
        self._counts: Counter[str] = Counter()

    def next_draw(self, backend: str) -> int:
        """How many draws `backend` has made before this one."""
        self._counts[backend] += 1
        return self._counts[backend] - 1

    def next_seed(self, backend: str) -> int:
        """63 bits that seed one draw."""
        sequence = np.random.SeedSequence(self.seed, spawn_key=(self.next_draw(backend),))
        return int(sequence.generate_state(1, np.uint64)[0]) >> 1

    def snapshot(self) -> SeededBlock:
        """A block that will make the draws that this one is about to make."""
        other = copy.copy(self)
        other._counts = self._counts.copy()
        return other


class _Thread(threading.local):
    block: SeededBlock | None = None
    is_capturing = False


_thread = _Thread()


def seeded_block() -> SeededBlock | None:
    """The innermost one that this thread is in."""
    return _thread.block


@contextmanager
def drawing_in(block: SeededBlock | None) -> Iterator[None]:
    outer, _thread.block = _thread.block, block
    try:
        yield
    finally:
        _thread.block = outer


@contextmanager
def refusing_seeds() -> Iterator[None]:
    """For capturing. Verification supplies its own draws, so it would not notice a lost seed."""
    outer, _thread.is_capturing = _thread.is_capturing, True
    try:
        with drawing_in(None):
            yield
    finally:
        _thread.is_capturing = outer


@public
def seeded(seed: int) -> AbstractContextManager[None]:
    """A context in which the draws of this thread's ops, dropout included, follow `seed`.

    Afterwards the generators go on where they were. Each backend has its own stream of numbers.

    >>> with tc.seeded(0):
    ...     first = tc.rand(3)
    >>> with tc.seeded(0):
    ...     tc.rand(3).tolist() == first.tolist()
    True
    """
    if _thread.is_capturing:
        raise PortError("a port cannot hold a seed; move `with tc.seeded` around the model's call")
    return _opened(checks.integer(seed, "seed", minimum=0))


@contextmanager
def _opened(seed: int) -> Iterator[None]:
    plugins.load_imported_frameworks()
    block = SeededBlock(seed)
    with drawing_in(block), block.cleanup:
        for backend in list(plugins.loaded.values()):
            backend.enter_seeded()
        yield
