"""Calls of ops that pick values by their rank."""

from __future__ import annotations

import math
from typing import Any

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases import reductions
from tensorcompat_conformance.cases.ordering import with_ties
from tensorcompat_conformance.generate.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


def _rows(d: Draw) -> tuple[Leaf, dict[str, Any]]:
    if d.one_in(5):
        return with_ties(d, d.tensor((d.size(), d.integer(17, 70)))), {"dim": 1}
    x, options = reductions.reduction(d, min_size=1, several=False)
    return with_ties(d, x), options or d.options(keepdim=d.flag())


@cases("mode")
@cases("median nanmedian", NUMERIC)
def middle(d: Draw) -> Arguments:
    x, options = _rows(d)
    return call(x, **options)


@cases("kthvalue")
def kthvalue(d: Draw) -> Arguments:
    x, options = _rows(d)
    size = x.shape[options.get("dim", -1)] if x.ndim else 1
    return call(x, min(d.choice(1, 2, size // 2 + 1, size), size), **options)


@cases("quantile nanquantile", FLOATS)
def quantile(d: Draw) -> Arguments:
    x, options = _rows(d)
    shape = d.shape(max_rank=1)
    if d.one_in(12):
        both = d.given(d.rng.uniform(0.01, 0.99, d.size(minimum=1)))
        return call(both, both)
    if x.array.size < 500 and d.one_in(3):
        return call(x, d.given(d.rng.uniform(0.01, 0.99, shape)), **options)
    # Sixteenths give the same ranks in every dtype. These are often whole, where the slope jumps.
    shares = d.rng.integers(0, 17, shape) / 16
    q = d.given(shares, differentiable=False) if shape or d.flag() else float(shares)
    if isinstance(q, float):
        d.labels.add("Python scalar")
    method = d.choice("linear", "lower", "higher", "midpoint", "nearest")
    return call(x, q, **options, **d.options(interpolation=method))


invalid(
    "median nanmedian mode",
    reductions.missing_axis,
    reductions.repeated_axis,
    reductions.bad_keepdim,
    reductions.empty_axis,
)
invalid("median nanmedian", lambda d: call(d.tensor(dtype="bool")))
invalid(
    "kthvalue",
    lambda d: call(d.tensor((2, 3)), d.choice(0, 4, 1.0)),
    lambda d: call(d.tensor((2, 3)), 1, d.choice(2, None)),
    lambda d: call(d.tensor((2, 0)), 1),
)
invalid(
    "quantile nanquantile",
    lambda d: call(d.tensor((3,)), d.choice(-0.1, 1.5, math.nan, None, "half")),
    lambda d: call(d.tensor((3,)), d.given(d.choice([0.5, 2.0], [math.nan], [[0.5]]))),
    lambda d: call(d.tensor((3,)), d.given([1], "int64")),
    lambda d: call(d.tensor((3,), "int64"), 0.5),
    lambda d: call(d.tensor((2, 0)), 0.5, **d.options(dim=1)),
    lambda d: call(d.tensor((3,)), 0.5, d.choice(1, (0,))),
    lambda d: call(d.tensor((3,)), 0.5, interpolation="cubic"),
)
