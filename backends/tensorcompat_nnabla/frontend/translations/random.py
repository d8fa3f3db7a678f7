"""Dropout and random numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensorcompat.porting.frontend import Value
from tensorcompat_nnabla.frontend.table import Operand, Writer, translates


def note_seed(g: Writer, seed: int) -> None:
    if seed != -1:
        g.note("a function's own seed is not kept: the port draws from its framework's generator")


@translates("Dropout")
def _dropout(g: Writer, x: Operand, *, p: float, seed: int) -> Value:
    note_seed(g, seed)
    return g.dropout(x, p) if p else x


@translates("Rand")
def _rand(g: Writer, *, low: float, high: float, shape: Sequence[int], seed: int) -> Value:
    note_seed(g, seed)
    draws = g.uniform(tuple(shape))
    return draws if (low, high) == (0, 1) else draws * (high - low) + low


@translates("Randint")
def _randint(g: Writer, *, low: int, high: int, shape: Sequence[int], seed: int) -> Value:
    note_seed(g, seed)
    return Operand(g.randint(low, high, tuple(shape)), "int64")


@translates("Randn")
def _randn(g: Writer, *, mu: float, sigma: float, shape: Sequence[int], seed: int) -> Value:
    note_seed(g, seed)
    draws = g.normal(tuple(shape))
    return draws if (mu, sigma) == (0, 1) else draws * sigma + mu


@translates("RandBinomial")
def _rand_binomial(g: Writer, *, n: int, p: float, shape: Sequence[int], seed: int) -> Value:
    note_seed(g, seed)
    return Operand(g.sum(g.lt(g.uniform((n, *shape)), p), 0), "int64")


@translates("RandomChoice")
def _random_choice(
    g: Writer, x: Operand, w: Operand, *, shape: Sequence[int], replace: bool, seed: int
) -> Value:
    """A weight gets the gradient of its element."""
    note_seed(g, seed)
    rows = (-1, x.shape[-1])
    chosen = g.multinomial(g.reshape(w, rows), math.prod(shape), replace)
    values = x + g.variation(w) if w.is_tracked else x
    return g.reshape(g.gather(g.reshape(values, rows), 1, chosen), (*x.shape[:-1], *(shape or [1])))
