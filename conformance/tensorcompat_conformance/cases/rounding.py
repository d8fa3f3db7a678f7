"""Calls of rounding, remainders and bounds."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases.arithmetic import division, zero_divisor
from tensorcompat_conformance.cases.operands import (
    array_of,
    changed,
    mismatched_shapes,
    one_bool,
    promoted_dtype,
    representable,
    too_large_together,
    two_bools,
    with_extremes,
)
from tensorcompat_conformance.generate.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


@cases("floor ceil trunc", NUMERIC)
def directed(d: Draw) -> Arguments:
    return call(with_extremes(d).tensor())


@cases("round", NUMERIC)
def nearest(d: Draw) -> Arguments:
    decimals = d.choice(0, 0, 0, 1, 2, 5, 12, 30, *(-1, -2, -9) * (d.dtype in FLOATS))

    def clear_of_false_halves(x: Array) -> Array:
        # A value that becomes a half only by the rounding of its scaling may go either way.
        exact = x.astype(np.float64) * 10.0**decimals
        nearly = np.abs(np.abs(exact) % 1 - 0.5) <= np.abs(exact) * 2.0**-22
        return np.where(nearly & (np.abs(exact) % 1 != 0.5) & (np.abs(exact) < 2**20), 0, x)

    if decimals > 2:
        d.labels.add("dense steps")
    x = with_extremes(d).tensor()
    if decimals and d.dtype == "float32":
        x = changed(x, clear_of_false_halves)
    return call(x, **({"decimals": decimals} if decimals or d.flag() else {}))


@cases("floor_divide", NUMERIC)
def floor_divide(d: Draw) -> Arguments:
    return call(*division(d))


@cases("remainder fmod", NUMERIC)
def remainder(d: Draw) -> Arguments:
    # Where the quotient overflows, PyTorch's kernel gives NaN only if it is vectorised.
    while _overflows(*(operands := division(d))):
        continue
    return call(*operands)


def _overflows(a: Any, b: Any) -> bool:
    with np.errstate(all="ignore"):
        exact = np.divide(array_of(a), array_of(b), dtype=np.float64)
    return promoted_dtype(a, b) == "float32" and bool(
        (np.isfinite(exact) & (abs(exact) > 1e38)).any()
    )


@cases("maximum minimum")
def extreme(d: Draw) -> Arguments:
    return call(*representable(*with_extremes(d).operands()))


@cases("clamp")
def clamp(d: Draw) -> Arguments:
    shape = with_extremes(d).shape()
    x = d.tensor(d.broadcastable(shape) if d.one_in(5) else shape)
    tensors = d.flag()

    def bound() -> Any:
        if tensors and not d.one_in(5):
            return x if d.one_in(8) else d.tensor(d.broadcastable(shape), d.any_dtype())
        return d.choice(np.inf, -np.inf, np.nan, 1e300) if d.one_in(8) else d.number()

    names = d.choice(("min", "max"), ("min", "max"), ("min",), ("max",))
    bounds = [bound() for _ in names]
    if promoted_dtype(x, *bounds) == "bool":  # Bools alone are refused.
        bounds[0] = d.number(boolean=False)
    x, *bounds = representable(x, *bounds)
    if names != ("max",) and d.flag():
        return call(x, *bounds)
    return call(x, **dict(zip(names, bounds, strict=True)))


invalid("floor ceil trunc round", one_bool)
invalid(
    "round",
    lambda d: call(d.tensor(), decimals=1.5),
    lambda d: call(d.tensor(), decimals=d.choice(39, -39)),
    lambda d: call(d.given([15], "int64"), decimals=-1),
)
invalid("floor_divide remainder fmod", mismatched_shapes, two_bools, zero_divisor)
invalid("maximum minimum", mismatched_shapes, too_large_together, lambda d: call(d.tensor(), None))
invalid(
    "clamp",
    mismatched_shapes,
    two_bools,
    lambda d: call(d.tensor()),
    lambda d: call(d.tensor(), max="high"),
)
