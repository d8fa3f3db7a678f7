"""Makes torch's symbolic sizes act as Python's own numbers do, in the source's code."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch.fx.experimental.sym_node import SymNode
from torch.utils._sympy.functions import Identity

from tensorcompat.extend import Function
from tensorcompat.porting.frontend import replaced, standing_in

_KINDS = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_LIBRARIES = ("torch", "sympy", "mpmath")


@contextlib.contextmanager
def python_numbers(*, converts: bool) -> Iterator[None]:
    """If it `converts`, `int` and `float` keep a size symbolic, but are no dtypes."""
    stand_ins: dict[Any, Function] = {isinstance: _is_instance, type: _type}
    if converts:
        stand_ins |= {int: _converting(torch.sym_int), float: _converting(torch.sym_float)}
    patches = [
        (torch.SymInt, "__round__", _rounded_integer),
        (torch.SymInt, "__divmod__", lambda size, by: (size // by, size % by)),
        *((SymNode, name, _in_order(getattr(SymNode, name))) for name in ("add", "sub", "mul")),
        *(
            (kind, name, _floor_division(getattr(kind, name), name))
            for kind in (torch.SymInt, torch.SymFloat)
            for name in ("__floordiv__", "__rfloordiv__")
        ),
    ]
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(replaced(*patch))
        with standing_in(stand_ins, _LIBRARIES):
            yield


def _is_instance(x: Any, kinds: Any) -> Any:
    return (type(x) in _KINDS and isinstance(_KINDS[type(x)](), kinds)) or NotImplemented


def _type(x: Any, *others: Any) -> Any:
    return NotImplemented if others else _KINDS.get(type(x), NotImplemented)


def _converting(function: Function) -> Function:
    return lambda x, *_: (
        function(x) if type(x) in (torch.SymInt, torch.SymFloat) else NotImplemented
    )


def _rounded_integer(size: Any, digits: int | None = None) -> Any:
    """torch ignores the digits. A half goes to the even neighbour."""
    if digits is None or digits >= 0:
        return size
    unit = 10**-digits
    return (size + unit // 2 - 1 + size // unit % 2) // unit * unit


def _in_order(operation: Function) -> Function:
    """sympy would regroup `n * 0.1 * 3`, which then rounds to another float."""

    def closed(node: Any) -> Any:
        if node.pytype is not float or not isinstance(node.expr, (sympy.Add, sympy.Mul)):
            return node
        return SymNode(Identity(node.expr), node.shape_env, float, node.hint)

    return lambda a, b: operation(closed(a), closed(b))


def _floor_division(native: Function, name: str) -> Function:
    """torch rounds the quotient first, so its `1 // 0.1` is 10, where Python's is 9."""

    def divide(size: Any, other: Any) -> Any:
        pair = (size, other) if name == "__floordiv__" else (other, size)
        if not any(isinstance(x, (float, torch.SymFloat)) for x in pair):
            return native(size, other)
        is_exact = (
            isinstance(x, (int, torch.SymInt)) or (type(x) is float and math.ldexp(x, 10) % 1 == 0)
            for x in pair
        )
        return native(size, other) if all(is_exact) else float(pair[0]) // float(pair[1])

    return divide
