"""Dropout and random numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat_nnabla.frontend.table import Operand, Writer, translates


def note_seed(g: Writer, seed: int) -> None:
    if seed != -1:
        g.note("a function's own seed is not kept: the port draws from its framework's generator")


@translates("Dropout")
def _dropout(g: Writer, x: Operand, *, p: float, seed: int) -> Any:
    note_seed(g, seed)
    return g.dropout(x, p) if p else x


@translates("Rand")
def _rand(g: Writer, *, low: float, high: float, shape: Sequence[int], seed: int) -> Any:
    note_seed(g, seed)
    draws = g.uniform(tuple(shape))
    return draws if (low, high) == (0, 1) else draws * (high - low) + low


@translates("Randint")
def _randint(g: Writer, *, low: int, high: int, shape: Sequence[int], seed: int) -> Any:
    note_seed(g, seed)
    return g.floor(g.uniform(tuple(shape)) * float(high - low)) + float(low)


@translates("Randn")
def _randn(g: Writer, *, mu: float, sigma: float, shape: Sequence[int], seed: int) -> Any:
    note_seed(g, seed)
    draws = g.normal(tuple(shape))
    return draws if (mu, sigma) == (0, 1) else draws * sigma + mu
