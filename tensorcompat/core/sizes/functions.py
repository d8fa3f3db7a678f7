"""Python's arithmetic, on sizes and the numbers made from them. Model files hold these names."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

_LARGEST_SIZE = 2**63


def _multiply(first: Any, second: Any, /) -> Any:
    product = operator.mul(+first, +second)
    if type(product) is int and abs(product) > _LARGEST_SIZE:
        raise OverflowError("a size exceeds 2**63")
    return product


SIZE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, /: +a + b,
    "sub": lambda a, b, /: +a - b,
    "mul": _multiply,
    "floordiv": lambda a, b, /: a // b,
    "mod": lambda a, b, /: +a % b,
    "truediv": lambda a, b, /: a / b,
    "pow": lambda a, b, /: math.pow(a, b),
    "min": lambda a, b, /: min(a, b),
    "max": lambda a, b, /: max(a, b),
    "eq": lambda a, b, /: a == b,
    "ne": lambda a, b, /: a != b,
    "lt": lambda a, b, /: a < b,
    "le": lambda a, b, /: a <= b,
    "and": lambda a, b, /: a and b,
    "or": lambda a, b, /: a or b,
    "not": lambda a, /: not a,
    "floor": lambda a, /: math.floor(a),
    "ceil": lambda a, /: math.ceil(a),
    "int": lambda a, /: int(a),
    "float": lambda a, /: float(a),
    "log": lambda a, /: math.log(a),
    "log2": lambda a, /: math.log2(a),
    "round": lambda a, digits, /: round(a, digits),
    "choose": lambda condition, a, b, /: a if condition else b,
}
