"""Comparisons, logic, bits and selection."""

from __future__ import annotations

import functools
import math

from tensorcompat.porting.frontend import TensorOrNumber
from tensorcompat_torch.frontend.aten.formulas import same_arguments
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

for _op in ("eq", "isnan", "isinf", "isfinite", "masked_fill"):
    same_arguments(_op)
for _op in ("logical_and", "logical_or", "logical_xor", "logical_not", "bitwise_not"):
    same_arguments(_op)
same_arguments("ne", "ne", "not_equal")
same_arguments("lt", "lt", "less")
same_arguments("le", "le", "less_equal")
same_arguments("gt", "gt", "greater")
same_arguments("ge", "ge", "greater_equal")
same_arguments("where", "where.self", "where.Scalar", "where.ScalarSelf", "where.ScalarOther")


def _on_bits(op: str, g: Writer, x: TensorOrNumber, other: TensorOrNumber) -> Value:
    """The operators that work in place keep the dtype of their target."""
    return g.call(op, g.cast(x), g.cast(other))


_OPERATORS = {
    "and": "and",
    "or": "or",
    "xor": "xor",
    "left_shift": "lshift",
    "right_shift": "rshift",
}
for _name, _operator in _OPERATORS.items():
    _op = f"bitwise_{_name}"
    translates(_op, f"__{_operator}__", f"__i{_operator}__")(functools.partial(_on_bits, _op))


@translates("isposinf")
def _isposinf(g: Writer, x: Operand) -> Value:
    return g.eq(x, math.inf)


@translates("isneginf")
def _isneginf(g: Writer, x: Operand) -> Value:
    return g.eq(x, -math.inf)


@translates("isclose")
def _isclose(
    g: Writer, x: Operand, other: Operand, rtol: float, atol: float, equal_nan: bool
) -> Value:
    first, second = (value if x.is_float else g.cast(value, "float32") for value in (x, other))
    return g.isclose(first, second, rtol, atol, equal_nan)


@translates("isin")
def _isin(
    g: Writer, x: TensorOrNumber, members: TensorOrNumber, *, assume_unique: bool, invert: bool
) -> Value:
    if isinstance(members, Operand):
        column = g.unsqueeze(x, -1) if isinstance(x, Operand) else x
        found = g.any(g.eq(column, g.flatten(members)), -1)
    else:
        found = g.eq(x, members)
    return g.logical_not(found) if invert else found
