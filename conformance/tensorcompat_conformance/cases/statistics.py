"""Calls of variances and norms."""

from __future__ import annotations

import math

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases import reductions
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


@cases("var std", FLOATS)
def spread(d: Draw) -> Arguments:
    x, options = reductions.reduction(d)
    return call(x, **options, **d.options(correction=d.choice(0, 0, 1, 2, 0.5, -1, None)))


@cases("vector_norm", FLOATS)
def vector_norm(d: Draw) -> Arguments:
    order = d.choice(2, 2, 1, math.inf, -math.inf, 0, 3, 1.5, 0.5, -1, -2.5)
    x, options = reductions.reduction(d, min_size=int(order < 0 or order == math.inf))
    dtype = {"dtype": d.choice(d.dtype, "float64")} if d.one_in(6) else {}
    return call(x, order, **options, **dtype)


invalid(
    "var std vector_norm",
    reductions.missing_axis,
    reductions.repeated_axis,
    reductions.bad_keepdim,
    reductions.huge_result,
    reductions.integral,
)
invalid("var std", lambda d: call(d.tensor(), correction=d.choice("1", True, math.nan)))
invalid(
    "vector_norm",
    lambda d: call(d.tensor((2, 0)), d.choice(math.inf, -math.inf, -1), dim=1),
    lambda d: call(d.tensor(), d.choice("fro", math.nan, None)),
    lambda d: call(d.tensor(), dtype="int64"),
)
