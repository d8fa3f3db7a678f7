"""Comparisons, logic, bits and selection."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat_torch.frontend.aten.formulas import as_tensor, same_arguments
from tensorcompat_torch.frontend.aten.table import Operand, Writer, translates

for _op in ("eq", "isnan", "isinf", "logical_and", "logical_or", "logical_not", "masked_fill"):
    same_arguments(_op)
same_arguments("ne", "ne", "not_equal")
same_arguments("lt", "lt", "less")
same_arguments("le", "le", "less_equal")
same_arguments("gt", "gt", "greater")
same_arguments("ge", "ge", "greater_equal")
same_arguments("where", "where.self", "where.Scalar", "where.ScalarSelf", "where.ScalarOther")

# Bits are taken four at a time, so that no number grows beyond what nnabla holds exactly.
_BASE = 16
_COMMON_BITS = np.bitwise_and.outer(np.arange(_BASE), np.arange(_BASE)).reshape(-1)


@translates("isfinite")
def _isfinite(g: Writer, x: Operand) -> Any:
    return g.is_finite(x) if x.is_float else g.ones_like(x, dtype="bool")


@translates("isposinf")
def _isposinf(g: Writer, x: Operand) -> Any:
    return g.eq(x, math.inf)


@translates("isneginf")
def _isneginf(g: Writer, x: Operand) -> Any:
    return g.eq(x, -math.inf)


@translates("isclose")
def _isclose(
    g: Writer, x: Operand, other: Operand, rtol: float, atol: float, equal_nan: bool
) -> Any:
    first, second = (value if x.is_float else g.cast(value, "float32") for value in (x, other))
    return g.isclose(first, second, rtol, atol, equal_nan)


@translates("isin")
def _isin(g: Writer, x: Any, members: Any, *, assume_unique: bool, invert: bool) -> Any:
    if isinstance(members, Operand):
        column = g.unsqueeze(x, -1) if isinstance(x, Operand) else x
        found = g.any(g.eq(column, g.flatten(members)), -1)
    else:
        found = g.eq(x, members)
    return g.logical_not(found) if invert else found


@translates("logical_xor")
def _logical_xor(g: Writer, x: Any, other: Any) -> Any:
    return g.ne(as_tensor(g, x, "bool"), as_tensor(g, other, "bool"))


@translates("bitwise_not")
def _bitwise_not(g: Writer, x: Operand) -> Any:
    return g.logical_not(x) if x.dtype == "bool" else -1 - x


@translates("bitwise_and", "__and__", "__iand__")
def _bitwise_and(g: Writer, x: Any, other: Any) -> Any:
    first, second = as_tensor(g, x), as_tensor(g, other)
    if g.result.dtype == "bool":
        return g.logical_and(first, second)
    if any(isinstance(operand, Operand) and operand.dtype == "bool" for operand in (x, other)):
        return g.remainder(first, 2) * g.remainder(second, 2)
    if isinstance(other, int) and 0 <= other < 2**31 - 1 and other & (other + 1) == 0:
        return g.remainder(first, other + 1)
    table, digits = g.constant(_COMMON_BITS.astype(g.result.dtype)), []
    for _ in range(2 * np.dtype(g.result.dtype).itemsize):
        pair = g.remainder(first, _BASE) * _BASE + g.remainder(second, _BASE)
        digits.append(g.getitem(table, pair))
        first, second = g.floor_divide(first, _BASE), g.floor_divide(second, _BASE)
    # The highest digit has the sign.
    common = g.remainder(digits.pop() + _BASE // 2, _BASE) - _BASE // 2
    for digit in reversed(digits):
        common = common * _BASE + digit
    return common


@translates("bitwise_or", "__or__", "__ior__")
def _bitwise_or(g: Writer, x: Any, other: Any) -> Any:
    first, second = as_tensor(g, x), as_tensor(g, other)
    if g.result.dtype == "bool":
        return g.logical_or(first, second)
    return first - _bitwise_and(g, x, other) + second


@translates("bitwise_xor", "__xor__", "__ixor__")
def _bitwise_xor(g: Writer, x: Any, other: Any) -> Any:
    if g.result.dtype == "bool":
        return _logical_xor(g, x, other)
    common = _bitwise_and(g, x, other)
    return (as_tensor(g, x) - common) + (as_tensor(g, other) - common)


def _power_of_two(g: Writer, exponent: Any) -> Any:
    return 2**exponent if isinstance(exponent, int) else g.pow(2, as_tensor(g, exponent))


@translates("bitwise_left_shift", "__lshift__", "__ilshift__")
def _left_shift(g: Writer, x: Any, count: Any) -> Any:
    return as_tensor(g, x) * _power_of_two(g, count)


@translates("bitwise_right_shift", "__rshift__", "__irshift__")
def _right_shift(g: Writer, x: Any, count: Any) -> Any:
    return g.floor_divide(as_tensor(g, x), _power_of_two(g, count))
