"""The parts of an op table that are plain Python: operators, sizes, and passing arguments."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tensorcompat.codegen.syntax import (
    Attribute,
    Code,
    Conditional,
    Prefixed,
    as_code,
    call,
    number_type,
    operation,
    subscript,
)
from tensorcompat.ir.builtins import FUNCTIONS
from tensorcompat.ir.graph import Node, Ref

# All of a function's parameters by name, with a Code for each node's result.
Arguments = Mapping[str, Any]

# The ops for which Python has an operator.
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
    "remainder": "%",
}
_SIZE_OPERATORS = {name: OPERATORS[name] for name in ("add", "sub", "mul", "eq", "ne", "lt", "le")}
_SIZE_OPERATORS |= {"floordiv": "//", "mod": "%", "truediv": "/", "and": "and", "or": "or"}
_SIZE_CALLS = {name: name for name in ("min", "max", "int", "float", "round")}
_SIZE_CALLS |= {name: f"math.{name}" for name in ("pow", "floor", "ceil", "log", "log2")}
_FRACTIONAL = ("truediv", "pow", "float", "log", "log2")
_LIKE_OPERANDS = ("add", "sub", "mul", "floordiv", "mod", "min", "max", "and", "or", "choose")

# What `plain_expression` writes, and so no emitter needs to.
PLAIN_PYTHON = frozenset(
    ["item", "size", "require"]
    + [f"size.{name}" for name in (*_SIZE_OPERATORS, *_SIZE_CALLS, "not", "choose")]
)


def plain_expression(op: str, arguments: Arguments) -> Code:
    if op == "item":
        return subscript(arguments["results"], arguments["position"])
    if op == "size":
        return replace(subscript(Attribute(arguments["x"], "shape"), arguments["dim"]), number=int)
    if op == "require":
        return call("require_sizes", *arguments.values())
    name, operands = op.removeprefix("size."), list(arguments.values())
    fractional = name in _FRACTIONAL or (name in _LIKE_OPERANDS and any(map(is_float, operands)))
    fractional |= name == "round" and operands[1] is not None and is_float(operands[0])
    return replace(_arithmetic(name, *operands), number=float if fractional else int)


def _arithmetic(name: str, *operands: Any) -> Code:
    if name in _SIZE_OPERATORS:
        return operation(operands[0], _SIZE_OPERATORS[name], operands[1])
    if name == "not":
        return Prefixed("not ", as_code(*operands))
    if name == "choose":
        return Conditional(*map(as_code, operands))
    return call(_SIZE_CALLS[name], *operands)


def is_float(number: Any) -> bool:
    return number_type(number) is float


def may_raise(node: Node) -> bool:
    """For arithmetic on sizes. Such a step must not stand where `and`, `or` or `if` may skip it."""
    if node.op in ("size.floordiv", "size.mod", "size.truediv"):
        return isinstance(node.args[1], Ref)
    return node.op in ("size.pow", "size.log", "size.log2")


def binary(op: str, left: Any, right: Any) -> Code:
    """For one of OPERATORS."""
    return operation(left, OPERATORS[op], _factor(right) if op == "mul" else right)


def _factor(value: Any) -> Any:
    """`1 / 255` for 0.00392156862745098, and `8**-0.5` for 0.3535533905932738."""
    if not isinstance(value, float) or not 1e-6 < value < 1 or len(repr(value)) < 10:
        return value
    count, square = round(1 / value), round(value**-2)
    if value == 1 / count:
        return operation(1, "/", count)
    is_root = square < 2**16 and math.isclose(value, square**-0.5, rel_tol=1e-15)
    return operation(square, "**", -0.5) if is_root else value


def as_passed(op: str, arguments: Arguments) -> tuple[list[Any], dict[str, Any]]:
    """Those that need no name by position, and the others by name unless they are the default."""
    args, kwargs = [], {}
    for name, parameter in inspect.signature(FUNCTIONS[op]).parameters.items():
        value, default = arguments[name], parameter.default
        if parameter.kind is parameter.VAR_POSITIONAL:
            args += value
        elif default is parameter.empty and parameter.kind is not parameter.KEYWORD_ONLY:
            args.append(value)
        elif value != default:
            kwargs[name] = value
    return args, kwargs


def as_one(value: Any) -> Any:
    """3 for (3, 3), where a framework takes either."""
    if not isinstance(value, (tuple, list)) or not value:
        return value
    return value[0] if len(set(value)) == 1 else tuple(value)
