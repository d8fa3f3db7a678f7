"""Calls of running products, extremes and sums."""

from __future__ import annotations

import numpy as np

from tensorcompat.core.dtypes import FLOATS, INTEGERS
from tensorcompat_conformance.cases import reductions
from tensorcompat_conformance.cases.ordering import with_ties
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


def _rows(d: Draw) -> tuple[Leaf, int]:
    if d.one_in(6):
        return d.tensor((d.size(), d.integer(6, 40))), 1
    x, options = reductions.reduction(d, several=False)
    return x, options.get("dim", -1)


def factors(d: Draw, x: Leaf, bits: int) -> Leaf:
    """`x` with some zeros, and such that no product of its elements leaves the range."""
    if d.dtype in INTEGERS:
        return d.given(reductions.without_overflow(x.array, bits))
    if d.dtype == "bool":
        return x
    zeroed = d.rng.random(x.shape) < d.choice(0.0, 0.0, 0.15, 0.4)
    return d.given(reductions.in_range(d, np.where(zeroed, 0, x.array)))


@cases("cumprod")
def running_product(d: Draw) -> Arguments:
    x, dim = _rows(d)
    dtype = reductions.accumulator(d) if d.one_in(5) else "bool"
    x = factors(d, x, 30 if dtype == "int32" else 62)
    return call(x, dim, **({} if dtype == "bool" else {"dtype": dtype}))


@cases("cummax cummin")
def running_extreme(d: Draw) -> Arguments:
    x, dim = _rows(d)
    return call(with_ties(d, x), dim)


@cases("logcumsumexp", FLOATS)
def running_logsumexp(d: Draw) -> Arguments:
    return call(*_rows(d))


invalid("cumprod cummax cummin logcumsumexp", reductions.missing_axis, reductions.repeated_axis)
invalid("cumprod", lambda d: call(d.tensor(), 0, dtype="bool"))
invalid("logcumsumexp", reductions.integral)
