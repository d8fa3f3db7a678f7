"""Calls of operations on bits."""

from __future__ import annotations

from typing import Any

from tensorcompat.core.dtypes import INTEGERS
from tensorcompat_conformance.cases.operands import (
    changed,
    mismatched_shapes,
    too_large_together,
    two_bools,
)
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call

_WHOLE = ("bool", *INTEGERS)


def _operands(d: Draw) -> list[Any]:
    pair = d.operands()
    return [x if isinstance(x, (Leaf, int)) else d.number(integral=True) for x in pair]


@cases("bitwise_and bitwise_or bitwise_xor", _WHOLE)
def combination(d: Draw) -> Arguments:
    return call(*_operands(d))


@cases("bitwise_not", _WHOLE)
def inversion(d: Draw) -> Arguments:
    return call(d.tensor())


@cases("bitwise_left_shift bitwise_right_shift", INTEGERS)
def shift(d: Draw) -> Arguments:
    x, count = _operands(d)
    if d.regime == "large" and d.flag():
        count = changed(count, lambda n: n % 66)
    return call(x, count)


invalid(
    "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift",
    mismatched_shapes,
    too_large_together,
    lambda d: call(d.tensor(), d.choice(1.0, d.given(1, "float32"), None)),
    lambda d: call(d.given([1], "int32"), 2**40),
)
invalid("bitwise_left_shift bitwise_right_shift", two_bools)
invalid("bitwise_not", lambda d: call(d.given([1], "float32")), lambda d: call(1))
