"""Calls of arithmetic."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.dtypes import FLOATS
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
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


@cases("mul")
def mul(d: Draw) -> Arguments:
    return call(*with_extremes(d).operands())


@cases("add")
def add(d: Draw) -> Arguments:
    return call(*with_extremes(d).operands(), **_alpha(d))


@cases("sub", NUMERIC)
def sub(d: Draw) -> Arguments:
    return call(*with_extremes(d).operands(boolean=False), **_alpha(d))


def _alpha(d: Draw) -> dict[str, Any]:
    if d.dtype == "bool" or not d.one_in(3):
        return {}
    return {"alpha": d.number(integral=d.dtype not in FLOATS, boolean=False)}


def division(d: Draw) -> list[Any]:
    """The operands of a rounded division, with no integer divisor of 0."""
    a, b = representable(*with_extremes(d).operands())
    if promoted_dtype(a, b) in FLOATS:
        if d.regime == "large" or _has_dense_steps(a, b):
            d.labels.add("dense steps")
        return [a, b]
    divisor = changed(b, lambda x: np.where(x == 0, 4, x))
    return [divisor if a is b else a, divisor]


def _has_dense_steps(a: Any, b: Any) -> bool:
    """Whether the quotient jumps so often, as `b` moves, that finite differences cross a jump."""
    with np.errstate(all="ignore"):
        rates = np.divide(array_of(a), np.square(array_of(b), dtype=np.float64))
    return bool((np.abs(rates) > 1e7).any())


def _rounds_up_to_an_integer(a: Any, b: Any) -> bool:
    """Whether float32 does so with a quotient. The reference, in float64, cannot know of it."""
    if promoted_dtype(a, b) != "float32":
        return False
    with np.errstate(all="ignore"):
        exact = np.divide(array_of(a), array_of(b), dtype=np.float64)
        return bool(
            ((np.abs(exact) < 2**23) & (np.trunc(exact.astype("f")) != np.trunc(exact))).any()
        )


@cases("div")
def div(d: Draw) -> Arguments:
    mode = None if d.dtype == "bool" else d.choice(None, None, "floor", "trunc")
    if mode is None:
        return call(*with_extremes(d).operands(), **d.options(rounding_mode=None))
    operands = division(d)
    while mode == "trunc" and _rounds_up_to_an_integer(*operands):
        operands = division(d)
    return call(*operands, rounding_mode=mode)


@cases("neg abs", NUMERIC)
def of_a_number(d: Draw) -> Arguments:
    return call(with_extremes(d).tensor())


@cases("sign square reciprocal")
def of_any_dtype(d: Draw) -> Arguments:
    return call(with_extremes(d).tensor())


@cases("pow", NUMERIC)
def power(d: Draw) -> Arguments:
    base, exponent = representable(*with_extremes(d).operands())
    twice = base is exponent
    if promoted_dtype(base, exponent) not in FLOATS:
        # Small exponents keep most powers from wrapping round. A negative number is refused.
        lowest = -3 if isinstance(exponent, Leaf) else 0
        exponent = changed(exponent, lambda x: (x - lowest) % (8 - lowest) + lowest)
    elif not d.one_in(3):
        base = changed(base, np.abs)
        exponent = base if twice else exponent
    # PyTorch takes a square root for these exponents in some kernels, which differs at -inf.
    if (np.abs(1.0 * array_of(exponent)) == 0.5).any():
        base = changed(base, lambda x: np.where(x == -np.inf, np.inf, x))
    return call(exponent if twice else base, exponent)


def zero_divisor(d: Draw, **options: Any) -> Arguments:
    dtype = d.choice("int64", "int32")
    divisor = d.choice(d.given([3, 0], dtype), d.given(0, dtype), 0)
    return call(d.given([[7, -7]], dtype), divisor, **options)


invalid(
    "add sub mul div pow",
    mismatched_shapes,
    lambda d: call(d.tensor(), None),
    lambda d: call(1.0, 2.0),
)
invalid("add mul div", too_large_together)
invalid("add sub", lambda d: call(d.tensor(dtype="int64", regime="halves"), 1, alpha=0.5))
invalid("add sub mul", lambda d: call(d.given([1], "int32"), 2**40))
invalid("sub", lambda d: call(d.tensor(), d.tensor((), "bool")))
invalid(
    "div",
    lambda d: call(d.tensor(), 2, rounding_mode="ceil"),
    lambda d: zero_divisor(d, rounding_mode=d.choice("trunc", "floor")),
)
invalid("neg abs", one_bool)
invalid("sign square reciprocal", lambda d: call([1.0, 2.0]))
invalid("pow", two_bools, lambda d: call(d.given([2], "int64"), -1))
