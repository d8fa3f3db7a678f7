"""Calls of comparisons, selection and casts."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat_conformance.cases.arithmetic import mismatched_shapes
from tensorcompat_conformance.catalog import cases, invalid
from tensorcompat_conformance.draw import Call, Draw, call


@cases("eq ne lt le gt ge")
def comparison(d: Draw) -> Call:
    return call(*d.operands())


@cases("where")
def where(d: Draw) -> Call:
    if d.one_in(10):
        return call(d.tensor(dtype="bool"), d.number(), d.number())
    a, b = d.operands()
    shape = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in (a, b)))
    return call(d.tensor(d.broadcastable((d.size(), *shape)), "bool"), a, b)


@cases("astype")
def astype(d: Draw) -> Call:
    target = d.choice(*d.accepted)
    # A value that the integer type cannot hold has no defined result.
    limit = 2**30 if target.startswith("int") else None

    def representable(x: Any) -> Any:
        return np.clip(np.nan_to_num(x), -limit, limit) if limit and x.dtype != bool else x

    return call(d.tensor(transform=representable), target)


@cases("stop_gradient")
def stop_gradient(d: Draw) -> Call:
    # Its gradient is by design not that of its value.
    return call(d.tensor(differentiable=False))


invalid("eq ne lt le gt ge", mismatched_shapes)
invalid(
    "where",
    lambda d: call(d.tensor(), 1.0, 2.0),
    lambda d: call(d.tensor((2,), "bool"), d.tensor((3,)), 0.0),
)
invalid("astype", lambda d: call(d.tensor(), "uint8"))
