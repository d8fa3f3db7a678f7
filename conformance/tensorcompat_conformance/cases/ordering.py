"""Calls of ops that rank values."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat_conformance.cases import reductions
from tensorcompat_conformance.generate.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


def with_ties(d: Draw, x: Leaf) -> Leaf:
    if x.array.size == 0 or d.flag():
        return x
    d.labels.add("ties")
    if x.array.dtype.kind == "f":
        # Finite differences cannot follow a tie, and they are taken only of ordinary values.
        d.labels.add("on a bound")
    return d.given(d.rng.choice(np.ravel(x.array)[:3], x.shape))


@cases("argmax argmin", NUMERIC)
def position(d: Draw) -> Arguments:
    if d.one_in(12):
        return call(d.tensor((0, d.size(1))), dim=1)
    x, options = reductions.reduction(d, min_size=1, several=False)
    return call(with_ties(d, x), **(options or d.options(keepdim=d.flag())))


@cases("max min")
def extreme(d: Draw) -> Arguments:
    if d.one_in(6):
        return call(*d.operands(numbers=False))
    return position(d)


def _rows(d: Draw) -> tuple[Leaf, dict[str, Any]]:
    # Unstable sorts keep the order of short rows by chance.
    if d.one_in(5):
        return with_ties(d, d.tensor((d.size(), d.integer(17, 70)))), {}
    x, options = reductions.reduction(d, several=False)
    return with_ties(d, x), {"dim": options["dim"]} if options else {}


@cases("sort argsort")
def sort(d: Draw) -> Arguments:
    x, dim = _rows(d)
    return call(x, **dim, **d.options(descending=d.flag(), stable=d.flag()))


@cases("topk")
def topk(d: Draw) -> Arguments:
    x, dim = _rows(d)
    size = x.shape[dim.get("dim", -1)] if x.ndim else 1
    k = min(d.choice(1, 2, 3, size // 2, size, 0), size) if x.ndim else 1
    return call(x, k, **dim, **d.options(largest=d.flag(), sorted=d.flag()))


invalid("argmax argmin sort argsort max min", reductions.missing_axis, reductions.repeated_axis)
invalid(
    "argmax argmin",
    reductions.empty_axis,
    reductions.bad_keepdim,
    lambda d: call(d.tensor(dtype="bool")),
)
invalid(
    "max min",
    reductions.empty_axis,
    reductions.bad_keepdim,
    lambda d: call(d.tensor((2,)), d.tensor((3,))),
    lambda d: call(d.tensor((2,)), d.tensor((2,)), True),
)
invalid("sort argsort", lambda d: call(d.tensor(), **{d.choice("descending", "stable"): 1}))
invalid(
    "topk",
    lambda d: call(d.tensor((2, 3)), d.choice(4, -1, 1.0, 2**40)),
    lambda d: call(d.tensor((2, 3)), 1, d.choice(2, -3)),
    lambda d: call(d.tensor(()), 2),
    lambda d: call(d.tensor((2,)), 1, largest=None),
)
