"""Calls of matrix products."""

from __future__ import annotations

import numpy as np

from tensorcompat_conformance.generate.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


def _empty(d: Draw, *shape: int) -> Leaf:
    return Leaf(np.zeros(shape, d.dtype))


@cases("matmul", NUMERIC)
def matmul(d: Draw) -> Arguments:
    if d.one_in(8):
        x = d.tensor((*d.shape(max_rank=1), *[d.size()] * 2))
        return call(x, x)
    long = d.one_in(12)
    inner, batch = (d.long_size(), ()) if long else (d.size(), d.shape(max_rank=3))
    left = (inner,) if d.one_in(4) else (*d.broadcastable(batch), d.size(), inner)
    right = (inner,) if d.one_in(4) else (*d.broadcastable(batch), inner, d.size())
    return call(d.tensor(left), d.tensor(right))


invalid(
    "matmul",
    lambda d: call(d.tensor((2, 3)), d.tensor(d.choice((2, 3), (2,), ()))),
    lambda d: call(d.tensor((2, 1, 1)), d.tensor((3, 1, 1))),
    lambda d: call(d.tensor((2, 2)), d.tensor((2, 2), "bool")),
    lambda d: call(d.tensor((2, 2), "int64", regime="ordinary"), d.tensor((2, 2), "float32")),
    lambda d: call(_empty(d, 2**22, 0), _empty(d, 0, 2**22)),
)


@cases("linear", NUMERIC)
def linear(d: Draw) -> Arguments:
    if d.one_in(10):
        x = d.tensor([d.size()] * 2)
        return call(x, x)
    batch, inner = d.shape(max_rank=3), d.size()
    if d.one_in(12):
        batch, inner = d.choice(((2,), d.long_size()), ((d.long_size(),), 2))
    outputs = () if d.one_in(6) else (d.size(),)
    x, weight = d.tensor((*batch, inner)), d.tensor((*outputs, inner))
    return call(x, weight, d.optional(d.broadcastable(outputs) if d.one_in(4) else outputs))


invalid(
    "linear",
    lambda d: call(d.tensor(d.choice((2, 3), ())), d.tensor((3, 2))),
    lambda d: call(d.tensor((2, 2)), d.tensor(d.choice((), (1, 2, 2)))),
    lambda d: call(d.tensor((2, 2)), d.tensor((3, 2)), d.tensor(d.choice((2,), (1, 1, 3)))),
    lambda d: call(d.tensor((2, 2), "float32"), d.tensor((2, 2), "int64", regime="ordinary")),
    lambda d: call(d.tensor((1, 2, 2)), d.tensor((2, 2)), d.tensor((2,), "bool")),
    lambda d: call(d.tensor((2, 2)), None),
    lambda d: call(_empty(d, 2**22, 0), _empty(d, 2**22, 0)),
)
