"""Calls of indexing ops."""

from __future__ import annotations

from tensorcompat_conformance.catalog import cases, invalid
from tensorcompat_conformance.draw import Call, Draw, call


def _slice(d: Draw) -> slice:
    start, stop = (d.integer(-7, 7) if d.flag() else None for _ in range(2))
    return slice(start, stop, d.choice(None, 1, 2, -1, -2))


@cases("getitem")
def getitem(d: Draw) -> Call:
    x = d.tensor()
    return call(x, tuple(_slice(d) for _ in range(d.integer(0, x.ndim))))


invalid("getitem", lambda d: call(d.tensor((2,)), (slice(None), slice(None))))
