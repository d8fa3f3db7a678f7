"""Calls of reductions."""

from __future__ import annotations

from typing import Any

from tensorcompat.dtypes import FLOATS
from tensorcompat_conformance.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.draw import Call, Draw, Leaf, call


def reduction(d: Draw, *, min_size: int = 0, several: bool = True) -> tuple[Leaf, dict[str, Any]]:
    """A tensor, and the `dim` and `keepdim` to reduce it with."""
    if d.one_in(12):
        shape, axis = d.choice(((2, d.long_size()), 1), ((d.long_size(), 2), 0))
        return d.tensor(shape), {"dim": axis}
    x = d.tensor(d.shape(min_size=min_size))
    dim = d.axes(x.ndim) if several and d.flag() else d.axis(x.ndim)
    return x, ({} if d.one_in(5) else {"dim": dim, **d.options(keepdim=d.flag())})


@cases("sum")
def total(d: Draw) -> Call:
    x, options = reduction(d)
    if d.one_in(5):
        options["dtype"] = d.choice(*FLOATS) if d.dtype in FLOATS else d.choice(*FLOATS, "int64")
    return call(x, **options)


@cases("mean", NUMERIC)
def mean(d: Draw) -> Call:
    x, options = reduction(d)
    if d.dtype not in FLOATS or d.one_in(5):
        options["dtype"] = d.choice(*FLOATS)
    return call(x, **options)


def missing_axis(d: Draw) -> Call:
    x = d.tensor()
    return call(x, dim=d.choice(x.ndim + 1, -x.ndim - 2))


invalid("sum mean", missing_axis, lambda d: call(d.tensor(d.shape(2, 2)), dim=(0, -2)))
invalid("mean", lambda d: call(d.tensor(dtype="bool")))
