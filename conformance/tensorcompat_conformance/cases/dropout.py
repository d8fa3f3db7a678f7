"""Calls of dropout."""

from __future__ import annotations

import math

from tensorcompat.core import dtypes
from tensorcompat_conformance.cases.random import many
from tensorcompat_conformance.generate.catalog import cases, invalid, random_cases
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


@cases("dropout")
def dropout(d: Draw) -> Arguments:
    x = d.tensor()
    if d.one_in(3):
        return call(x, **d.options(p=d.choice(0.3, 1.0, 0)), training=False)
    p = d.choice(1.0, 0.0, 1, 0) if dtypes.is_float(d.dtype) else d.choice(0.0, 0)
    return call(x, p, **d.options(training=True))


def rate(d: Draw) -> float:
    return d.choice(0.5, 0.1, 0.3, 0.9)


@random_cases("dropout")
def masked(d: Draw) -> Arguments:
    """The gradient is checked too, where the op gets the tracked tensor itself and no view."""
    x = d.given(d.rng.choice([-2.0, 1.0, 3.0], many(d)), differentiable=False)
    p = rate(d)
    return call(x if d.one_in(3) else Leaf(x.array), p)


invalid(
    "dropout",
    lambda d: call(d.tensor(), d.choice(-0.1, 1.5, math.nan, None), d.flag()),
    lambda d: call(d.tensor(), 0.5, d.choice(None, "yes")),
    lambda d: call(d.indices((2,), 0, 2, d.choice("int64", "bool")), d.choice(0.5, 1.0)),
)
