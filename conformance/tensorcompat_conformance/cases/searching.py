"""Calls of searches."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat_conformance.cases.shapes import shape_of_any_rank
from tensorcompat_conformance.generate.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


@cases("searchsorted", NUMERIC)
def searchsorted(d: Draw) -> Arguments:
    leading = d.shape(max_rank=2)
    shape = (*leading, d.size()) if leading else d.shape(max_rank=3)
    # Promotion would round awkward values, and the reference does not.
    is_mixed = d.one_in(5)
    regime = "halves" if is_mixed else None
    rows = d.tensor((*leading, d.choice(d.size(), d.integer(6, 70))), regime=regime).array
    values: Any = d.tensor(shape, d.choice(*NUMERIC) if is_mixed else None, regime=regime)
    if is_mixed and not leading and d.flag():
        values = d.choice(1, -0.5, 2.5, True)
        d.labels.add("Python scalar")
    elif not is_mixed and rows.size:
        found = d.rng.choice(rows.ravel(), shape)
        values = d.given(np.where(d.rng.random(shape) < 0.5, found, values.array))
    options: Any = d.choice({}, {"right": d.flag()}, {"side": d.choice("left", "right")})
    options |= d.options(out_int32=d.flag())
    if d.one_in(4):
        return call(d.given(rows), values, sorter=d.given(np.argsort(rows), "int64"), **options)
    ordered = d.given(np.sort(rows))
    return call(ordered, ordered if d.one_in(8) else values, **options)


@cases("nonzero")
def nonzero(d: Draw) -> Arguments:
    d.labels.add("boolean mask")
    x = d.tensor(shape_of_any_rank(d)).array
    zeroed = d.rng.random(x.shape) < d.choice(0.5, 0.5, 0.0, 1.0)
    return call(d.given(np.where(zeroed, np.zeros_like(x), x)), **d.options(as_tuple=d.flag()))


invalid(
    "searchsorted",
    lambda d: call(d.tensor(()), d.tensor(())),
    lambda d: call(d.tensor((2, 1)), d.choice(1, None, d.tensor((3, 1)), d.tensor((2,)))),
    lambda d: call(d.given([True], "bool"), d.given([True], "bool")),
    lambda d: call(d.given([1, 2]), 1, side=d.choice("left", "middle"), right=True),
    lambda d: call(d.given([1, 2]), 1, sorter=d.given(d.choice([0], [0, 2]), "int64")),
    lambda d: call(d.given([1, 2]), 1, **{d.choice("right", "out_int32"): 1}),
)
invalid("nonzero", lambda d: call(d.tensor(), as_tuple=d.choice(1, None)))
