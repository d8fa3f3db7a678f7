"""Calls of comparisons, selection and casts."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.dtypes import FLOATS, INTEGERS
from tensorcompat_conformance.cases.operands import (
    changed,
    mismatched_shapes,
    representable,
    too_large_together,
    with_extremes,
)
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


@cases("eq ne lt le gt ge")
def comparison(d: Draw) -> Arguments:
    return call(*representable(*with_extremes(d).operands()))


@cases("logical_and logical_or logical_xor")
def connective(d: Draw) -> Arguments:
    return call(*with_extremes(d).operands(numbers=False))


@cases("logical_not isnan isinf isfinite")
def predicate(d: Draw) -> Arguments:
    if d.flag():
        d.regime = d.choice("NaN", "infinities", "small integers")
    return call(with_extremes(d).tensor())


@cases("nan_to_num")
def nan_to_num(d: Draw) -> Arguments:
    def fill() -> Any:
        return d.choice(None, np.inf, -np.inf, np.nan, 1e300) if d.one_in(4) else d.number()

    x, fills = predicate(d).args[0], d.options(nan=fill(), posinf=fill(), neginf=fill())
    if d.dtype == "float64" or d.half:
        # The reference cannot see the dtype, on which the defaults depend. A test covers float64's.
        fills |= {name: d.number() for name in ("posinf", "neginf") if fills.get(name) is None}
    return call(x, **fills)


@cases("masked_fill")
def masked_fill(d: Draw) -> Arguments:
    shape = with_extremes(d).shape()
    x = d.tensor(d.broadcastable(shape) if d.one_in(4) else shape)
    mask = d.tensor(d.broadcastable(shape), "bool")
    if d.one_in(3):
        if x.ndim == 0 and d.flag():
            return call(x, mask, x)
        value = d.tensor((), d.any_dtype())
        return call(x, mask, changed(value, _within_int32) if d.dtype in INTEGERS else value)
    if d.dtype in FLOATS and d.one_in(3):
        return call(x, mask, d.choice(-np.inf, np.nan, -1e9, 1e300))
    return call(x, mask, d.number())


def _within_int32(x: Any) -> Any:
    """A value that an integer type cannot hold has no defined result."""
    return x if x.dtype == bool else np.clip(np.nan_to_num(x), -(2**30), 2**30)


@cases("where")
def where(d: Draw) -> Arguments:
    if d.one_in(10):
        return call(d.tensor(dtype="bool"), d.number(), d.number())
    a, b = with_extremes(d).operands()
    shape = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in (a, b)))
    return call(d.tensor(d.broadcastable((d.size(), *shape)), "bool"), a, b)


@cases("astype")
def astype(d: Draw) -> Arguments:
    target = d.choice(*d.accepted)
    return call(
        with_extremes(d).tensor(transform=_within_int32 if target in INTEGERS else None), target
    )


@cases("stop_gradient")
def stop_gradient(d: Draw) -> Arguments:
    # Its gradient is by design not that of its value.
    return call(d.tensor(differentiable=False))


invalid(
    "eq ne lt le gt ge logical_and logical_or logical_xor", mismatched_shapes, too_large_together
)
invalid("logical_and logical_or logical_xor", lambda d: call(d.tensor(), d.choice(True, None)))
invalid("logical_not isnan isinf isfinite nan_to_num stop_gradient", lambda d: call(0.5))
invalid("nan_to_num", lambda d: call(d.tensor(), **{d.choice("nan", "posinf", "neginf"): "large"}))
invalid(
    "masked_fill",
    lambda d: call(d.tensor(), d.tensor(()), 0),
    lambda d: call(d.tensor((2,)), d.tensor((3,), "bool"), 0),
    lambda d: call(d.tensor((2,)), d.tensor((2,), "bool"), d.choice(d.tensor((2,)), None)),
    lambda d: call(d.given([1], "int64"), d.given([True], "bool"), -np.inf),
    lambda d: call(*too_large_together(d).args, True),
)
invalid(
    "where",
    lambda d: call(d.tensor(), 1.0, 2.0),
    lambda d: call(d.tensor((2,), "bool"), d.tensor((3,)), 0.0),
)
invalid("astype", lambda d: call(d.tensor(), "uint8"))
