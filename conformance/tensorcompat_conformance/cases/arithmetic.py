"""Calls of arithmetic on two operands."""

from __future__ import annotations

from typing import Any

from tensorcompat.dtypes import FLOATS
from tensorcompat_conformance.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.draw import Call, Draw, call


@cases("mul div")
def binary(d: Draw) -> Call:
    return call(*d.operands())


@cases("add")
def add(d: Draw) -> Call:
    return call(*d.operands(), **_alpha(d))


@cases("sub", NUMERIC)
def sub(d: Draw) -> Call:
    return call(*d.operands(boolean=False), **_alpha(d))


def _alpha(d: Draw) -> dict[str, Any]:
    if d.dtype == "bool" or not d.one_in(3):
        return {}
    return {"alpha": d.number(integral=d.dtype not in FLOATS, boolean=False)}


@cases("neg", NUMERIC)
def unary(d: Draw) -> Call:
    return call(d.tensor())


def mismatched_shapes(d: Draw) -> Call:
    return call(d.tensor((*d.shape(max_rank=2), 2)), d.tensor((3,)))


invalid("add sub mul div", mismatched_shapes, lambda d: call(d.tensor(), None))
invalid("add sub", lambda d: call(d.tensor(dtype="int64", regime="halves"), 1, alpha=0.5))
invalid("sub", lambda d: call(d.tensor(), d.tensor((), "bool")))
invalid("neg", lambda d: call(d.tensor(dtype="bool")))
