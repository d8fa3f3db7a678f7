"""A formula as Python, for the message with which a port refuses a size."""

from __future__ import annotations

from tensorcompat.core.sizes.algebra import Expression, Formula

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "truediv": "/"}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<="}
_DEEPEST = 6


def text_of(x: Expression, depth: int = 0) -> str:
    if not isinstance(x, Formula):
        return repr(x)
    if x.function == "variable":
        return str(x.operands[0])
    if depth > _DEEPEST:
        return "..."
    if x.function == "polynomial":
        terms = (_term(factors, by, depth + 1) for factors, by in x.terms.items())
        return " + ".join(terms).replace("+ -", "- ")
    if x.function in _SIGNS:
        return f" {_SIGNS[x.function]} ".join(_operand(part, depth + 1) for part in x.operands)
    parts = [text_of(part, depth + 1) for part in x.operands if part is not None]
    if x.function in _RELATIONS:
        return f" {_RELATIONS[x.function]} ".join(parts)
    return f"{x.function}({', '.join(parts)})"


def _term(factors: tuple[Formula, ...], coefficient: int, depth: int) -> str:
    if len(factors) == 1 and coefficient == 1:
        return text_of(factors[0], depth)
    parts = [str(abs(coefficient))] if abs(coefficient) != 1 or not factors else []
    return "-" * (coefficient < 0) + " * ".join(parts + [_operand(x, depth) for x in factors])


def _operand(x: Expression, depth: int) -> str:
    is_compound = isinstance(x, Formula) and x.function in ("polynomial", *_SIGNS, *_RELATIONS)
    return f"({text_of(x, depth)})" if is_compound else text_of(x, depth)
