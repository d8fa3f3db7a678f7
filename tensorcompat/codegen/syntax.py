"""Python's text for values, calls and operators."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

OPERATORS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "pow": "**",
    "matmul": "@",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "floor_divide": "//",
    "remainder": "%",
}
LONGEST_INLINED = 60
_TEXT = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|#.*""")
_BINDING = {"add": 1, "sub": 1, "mul": 2, "div": 2, "matmul": 2}


@dataclass(frozen=True)
class Code:
    """Text that this package made. Nothing else gets into the code except through `literal`."""

    text: str
    # False if it needs parentheses beside an operator.
    is_atom: bool = True
    # How tightly its operator binds; 0 if it always gets parentheses.
    binding: int = 0
    # For a number that follows from sizes: int, or float if it may be one. None for a tensor.
    number: type | None = None


def number_type(value: Any) -> type | None:
    """None unless `value` is a Python number, or the code for one."""
    if isinstance(value, Code):
        return value.number
    return float if isinstance(value, float) else int if isinstance(value, int) else None


def uses(code: str, pattern: str) -> bool:
    """Whether `pattern` matches outside strings and comments."""
    return re.search(pattern, _TEXT.sub("", code)) is not None


def literal(value: Any) -> str:
    if isinstance(value, Code):
        return value.text
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, (tuple, list)):
        items = ", ".join(map(literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, slice):
        return f"slice{literal((value.start, value.stop, value.step))}"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float({str(value)!r})"
    return "..." if value is ... else ascii(value)


def call(function: str, /, *args: Any, **kwargs: Any) -> Code:
    named = (f"{name}={literal(value)}" for name, value in kwargs.items())
    return Code(f"{function}({', '.join([*map(literal, args), *named])})")


def as_one(value: Any) -> Any:
    """3 for (3, 3), where torch takes either."""
    if not isinstance(value, (tuple, list)) or not value:
        return value
    return value[0] if len(set(value)) == 1 else tuple(value)


def _factor(value: Any) -> Any:
    """`1 / 255` for 0.00392156862745098, and `8**-0.5` for 0.3535533905932738."""
    if not isinstance(value, float) or not 1e-6 < value < 1 or len(repr(value)) < 10:
        return value
    count, square = round(1 / value), round(value**-2)
    if value == 1 / count:
        return Code(f"1 / {count}", is_atom=False)
    is_root = square < 2**16 and math.isclose(value, square**-0.5, rel_tol=1e-15)
    return Code(f"{square}**-0.5") if is_root else value


def binary(op: str, left: Any, right: Any) -> Code:
    right = _factor(right) if op == "mul" else right
    binding = _BINDING.get(op, 0)

    def side(value: Any, least: int) -> str:
        is_tight = not isinstance(value, Code) or 0 < binding <= value.binding - least - (
            op == "matmul"
        )
        return literal(value) if is_tight and (least or op != "pow") else operand(value)

    return Code(f"{side(left, 0)} {OPERATORS[op]} {side(right, 1)}", False, binding)


def operand(value: Any) -> str:
    is_atom = value.is_atom if isinstance(value, Code) else not literal(value).startswith("-")
    return literal(value) if is_atom else f"({literal(value)})"


def method(x: Any, name: str, /, *args: Any, **kwargs: Any) -> Code:
    return call(f"{operand(x)}.{name}", *args, **kwargs)
