"""Calls that count or repeat values. The label "boolean mask" says that values decide a shape."""

from __future__ import annotations

import numpy as np

from tensorcompat.core.dtypes import FLOATS, INTEGERS
from tensorcompat_conformance.cases.ordering import with_ties
from tensorcompat_conformance.cases.shapes import shape_of_any_rank
from tensorcompat_conformance.generate.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


@cases("bincount", NUMERIC)
def bincount(d: Draw) -> Arguments:
    d.labels.add("boolean mask")
    shape = (d.choice(d.size(), d.integer(6, 40)),)
    x = d.indices(shape, 0, d.integer(1, 9), d.choice(*INTEGERS))
    weights = d.tensor(shape) if d.dtype in FLOATS else None
    return call(x, weights, **d.options(minlength=d.integer(0, 12)))


@cases("repeat_interleave")
def repeat_interleave(d: Draw) -> Arguments:
    if d.dtype in INTEGERS and d.one_in(4):
        d.labels.add("boolean mask")
        return call(d.indices((d.size(),), 0, 4, d.dtype))
    x = d.tensor(shape_of_any_rank(d))
    dim = None if d.one_in(4) else d.axis(x.ndim)
    size = x.array.size if dim is None or not x.ndim else x.shape[dim]
    if d.one_in(3):
        count = d.choice(2, 3, 1, 0)
        d.labels.add("Python scalar")
        return call(x, count, dim, **d.options(output_size=size * count))
    counts = d.indices(d.choice((size,), (size,), (1,), ()), 0, 4, d.choice(*INTEGERS))
    if d.flag():
        return call(x, counts, dim, output_size=int(np.broadcast_to(counts.array, size).sum()))
    d.labels.add("boolean mask")
    return call(x, counts, dim)


@cases("unique unique_consecutive")
def unique(d: Draw) -> Arguments:
    d.labels.add("boolean mask")
    options = d.options(return_inverse=d.flag(), return_counts=d.flag())
    options |= d.options(sorted=d.flag()) if d.op == "unique" else {}
    return call(with_ties(d, d.tensor(d.shape(max_rank=3))), **options)


invalid(
    "bincount",
    lambda d: call(d.given(d.choice([1, -1], [[1]], 1), "int64")),
    lambda d: call(d.given([1], d.choice("float32", "bool"))),
    lambda d: call(d.given([1], "int64"), d.choice(d.given([1, 2], "float32"), 1.0)),
    lambda d: call(d.given([1], "int64"), d.given([1], "int64")),
    lambda d: call(d.given([], "int64"), minlength=d.choice(-1, 1.0, 10**14)),
)
invalid(
    "repeat_interleave",
    lambda d: call(d.tensor((2,)), d.choice(-1, 1.5, True, 10**14, [1, 1])),
    lambda d: call(d.tensor((2,)), d.given(d.choice([2, -1], [1, 1, 1], [[1, 1]]), "int64")),
    lambda d: call(d.tensor((2,)), d.given([1, 1], "float32")),
    lambda d: call(d.tensor((2,)), d.choice(2, d.given([1, 3], "int64")), output_size=3),
    lambda d: call(d.tensor((2,)), 2, d.choice(1, -2)),
    lambda d: call(d.choice(d.given([1], "float32"), d.given([[1]], "int64"))),
)
invalid(
    "unique unique_consecutive",
    lambda d: call(d.tensor(), **{d.choice("return_inverse", "return_counts"): 1}),
)
