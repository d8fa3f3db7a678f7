"""Comparisons, logic and selection. nnabla's 0 and 1 are booleans until a number is needed."""

from __future__ import annotations

import functools

from tensorcompat.porting.frontend import Value
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates

_COMPARISONS = {
    "Equal": "eq",
    "NotEqual": "ne",
    "Greater": "gt",
    "GreaterEqual": "ge",
    "Less": "lt",
    "LessEqual": "le",
}
_LOGIC = {"LogicalAnd": "logical_and", "LogicalOr": "logical_or", "LogicalXor": "logical_xor"}


def _test(op: str, g: Writer, *operands: Operand, val: float | None = None) -> Operand:
    if isinstance(val, bool):
        return Operand(g.call(op, *operands, g.full((), val, dtype="bool")), "bool")
    return Operand(g.call(op, *operands, *([] if val is None else [val])), "bool")


for _table, _kind in ((_COMPARISONS, Kind.FIXED), (_LOGIC, Kind.MASK)):
    for _name, _op in _table.items():
        translates(_name, f"{_name}Scalar", takes=[_kind])(functools.partial(_test, _op))

translates("LogicalNot", takes=[Kind.MASK])(functools.partial(_test, "logical_not"))
translates("IsNaN", takes=[Kind.FIXED])(functools.partial(_test, "isnan"))
translates("IsInf", takes=[Kind.FIXED])(functools.partial(_test, "isinf"))
translates("ResetNaN")(lambda g, x, val: g.masked_fill(x, g.isnan(x), val))
translates("ResetInf")(lambda g, x, val: g.masked_fill(x, g.isinf(x), val))
translates("BoolFill", takes=[Kind.FLOAT, Kind.MASK])(
    lambda g, x, mask, value: g.masked_fill(x, mask, value)
)


@translates("Where", takes=[Kind.MASK, Kind.FLOAT])
def _where(g: Writer, condition: Value, chosen: Operand, other: Operand) -> Value:
    """The condition goes with the first axes, not with the last."""
    if missing := chosen.ndim - condition.ndim:
        shape = (*g.sizes(condition), *[1] * missing)
        condition = g.reshape(condition, shape)
    return g.where(condition, chosen, other)


@translates("SearchSorted", takes=[Kind.FIXED])
def _search_sorted(g: Writer, sequence: Operand, values: Operand, *, right: bool) -> Value:
    return Operand(g.searchsorted(sequence, values, right=right), "int64")
