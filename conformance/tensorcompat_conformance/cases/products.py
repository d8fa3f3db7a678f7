"""Calls of matrix products."""

from __future__ import annotations

from tensorcompat_conformance.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.draw import Call, Draw, call


@cases("matmul", NUMERIC)
def matmul(d: Draw) -> Call:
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
)
