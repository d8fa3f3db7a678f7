"""Calls that make tensors."""

from __future__ import annotations

from typing import Any

from tensorcompat_conformance.case import THIS_BACKEND
from tensorcompat_conformance.catalog import cases, invalid
from tensorcompat_conformance.draw import Call, Draw, call


def _place(d: Draw) -> dict[str, Any]:
    return {"like": d.tensor(differentiable=False)} if d.flag() else {"backend": THIS_BACKEND}


@cases("zeros ones")
def constant(d: Draw) -> Call:
    shape = d.shape()
    sizes = shape if shape and d.flag() else (shape,)
    return call(*sizes, **_place(d), **d.options(dtype=d.dtype))


@cases("full")
def full(d: Draw) -> Call:
    return call(d.shape(), d.number(), **_place(d), **d.options(dtype=d.dtype))


@cases("zeros_like ones_like full_like")
def like(d: Draw) -> Call:
    value = [d.number()] if d.op == "full_like" else []
    return call(d.tensor(), *value, **d.options(dtype=d.any_dtype()))


invalid(
    "zeros ones",
    lambda d: call((2, -d.size(1)), backend=THIS_BACKEND),
    lambda d: call((10**7, 10**7), backend=THIS_BACKEND),
    lambda d: call(d.shape(), dtype="complex64", backend=THIS_BACKEND),
)
invalid(
    "full",
    lambda d: call(d.shape(), None, backend=THIS_BACKEND),
    lambda d: call(d.shape(), 2**40, dtype="int32", backend=THIS_BACKEND),
)
invalid("zeros_like ones_like", lambda d: call(d.tensor(), dtype="text"))
invalid("full_like", lambda d: call(d.tensor(dtype="int64"), float("nan")))
