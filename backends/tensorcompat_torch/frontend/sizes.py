"""Symbolic sizes, and the conditions on them that a trace met, as nodes."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from tensorcompat.extend import Function, Tensor
from tensorcompat.porting.frontend import (
    Builder,
    PortError,
    UntranslatableError,
    Value,
    source_line,
)

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

# By the name of sympy's class. These take any number of arguments.
_FOLDED = {
    "Add": "add",
    "Mul": "mul",
    "Max": "max",
    "Min": "min",
    "And": "and",
    "Or": "or",
}
_DIRECT = {
    "FloorDiv": "floordiv",
    "CleanDiv": "floordiv",
    "Mod": "mod",
    "PythonMod": "mod",
    "IntTrueDiv": "truediv",
    "FloatTrueDiv": "truediv",
    "FloatPow": "pow",
    "ToFloat": "float",
    "TruncToInt": "int",
    "FloorToInt": "floor",
    "floor": "floor",
    "CeilToInt": "ceil",
    "ceiling": "ceil",
    "OpaqueUnaryFn_log": "log",
    "OpaqueUnaryFn_log2": "log2",
    "RoundDecimal": "round",
    "Equality": "eq",
    "Unequality": "ne",
    "StrictLessThan": "lt",
    "LessThan": "le",
    "Not": "not",
}
_COMPOSED: dict[str, Function] = {
    "StrictGreaterThan": lambda do, a, b: do("lt", b, a),
    "GreaterThan": lambda do, a, b: do("le", b, a),
    "Identity": lambda do, a: a,
    "Abs": lambda do, a: do("max", a, -a),
    "Pow": lambda do, a, b: do("pow", a, b),
    "PowByNatural": lambda do, a, b: do("int", do("pow", a, b)),
    "TruncToFloat": lambda do, a: do("float", do("int", a)),
    "OpaqueUnaryFn_sqrt": lambda do, a: do("pow", a, 0.5),
    "OpaqueUnaryFn_exp": lambda do, a: do("pow", math.e, a),
    "RoundToInt": lambda do, a: do("round", a, None),
}


class _Printer(sympy.StrPrinter):  # type: ignore[misc]
    def _print_Relational(self, relation: Any) -> str:
        for size, cut in (relation.args, relation.args[::-1]):
            # This is what a slice of a table of positions leads to.
            if relation.rel_op == "==" and type(cut).__name__ == "Min" and size in cut.args:
                limits = [self._print(limit) for limit in cut.args if limit != size]
                return f"{self._print(size)} <= {' and '.join(limits)}"
        return f"{self._print(relation.lhs)} {relation.rel_op} {self._print(relation.rhs)}"


class _Guards(list[Any]):
    """Shows each guard as it arises."""

    def __init__(self, watch: Function) -> None:
        self._watch = watch

    def append(self, guard: Any) -> None:
        super().append(guard)
        self._watch(guard.expr)


class Sizes:
    def __init__(self, g: Builder) -> None:
        self._g = g
        self.environment = ShapeEnv(duck_shape=False)
        self.environment.guards = _Guards(self._require)
        # Why the graph does not hold for the sizes that were to vary.
        self.problems: list[str] = []
        self.symbols: dict[str, Any] = {}
        self._variables: dict[str, Any] = {}
        self._names: dict[Any, Any] = {}
        self._known: dict[Any, Any] = {}

    def variable(self, name: str, example: int, x: Value, axis: int) -> Any:
        """The SymInt of an input's size."""
        if name not in self._variables:
            source = ConstantSource(f"size_{len(self._variables)}")
            symbol = self.environment.create_symbol(example, source, DimDynamic.DYNAMIC)
            self._variables[name] = self.environment.create_symintnode(symbol, hint=example)
            self.symbols[name] = symbol
            self._names[symbol] = sympy.Symbol(name, integer=True)
            self._known[symbol] = self._g.size(x, axis)
        return self._variables[name]

    def learn(self, example: Tensor, x: Value) -> None:
        """A size that depends on values, as that of `x[mask]` does, is read off the result."""
        for axis, size in enumerate(example.shape):
            symbol = size.node.expr if isinstance(size, torch.SymInt) else None
            if isinstance(symbol, sympy.Symbol) and symbol not in self._known:
                self._known[symbol] = self._g.size(x, axis)

    def number(self, value: Any) -> Any:
        """A Size for a symbolic number, and anything else as it is."""
        return self._translated(value.node.expr) if isinstance(value, SYMBOLIC) else value

    def _require(self, condition: Any) -> None:
        """Refuses the sizes for which the source, or an op's shape rule, would go another way."""
        rule = _Printer().doprint(condition.xreplace(self._names))
        if not _fixes_a_size(condition):
            with contextlib.suppress(PortError):
                self._g.require(self._translated(condition), rule)
                return
        self.problems.append(f"the source's code holds only if {rule}, at {source_line()}")

    def _translated(self, expression: Any) -> Any:
        if expression not in self._known:
            self._known[expression] = self._computed(expression)
        return self._known[expression]

    def _computed(self, expression: Any) -> Any:
        if expression in (sympy.true, sympy.false):
            return bool(expression)
        if expression.is_Number:
            return int(expression) if expression.is_Integer else float(expression)
        if expression.is_Symbol:
            raise UntranslatableError("it takes a number that was read from a tensor's values")
        kind = type(expression).__name__
        if kind == "Piecewise":
            return self._chosen(expression.args)
        arguments = [self._translated(argument) for argument in expression.args]
        if kind == "Pow" and type(arguments[1]) is int and arguments[1] > 0:
            kind, arguments = "Mul", [arguments[0]] * arguments[1]
        if kind in _FOLDED:
            return functools.reduce(functools.partial(self._do, _FOLDED[kind]), arguments)
        if kind in _DIRECT:
            return self._do(_DIRECT[kind], *arguments)
        if kind in _COMPOSED:
            return _COMPOSED[kind](self._do, *arguments)
        raise PortError(f"the source computes {kind} of a size, which a port cannot")

    def _chosen(self, branches: Sequence[Any]) -> Any:
        value, condition = map(self._translated, branches[0])
        if len(branches) == 1:
            return value
        return self._do("choose", condition, value, self._chosen(branches[1:]))

    def _do(self, function: str, *arguments: Any) -> Any:
        return self._g.call(f"size.{function}", *arguments)


def _fixes_a_size(condition: Any) -> bool:
    if not isinstance(condition, sympy.Eq) or len(condition.free_symbols) != 1:
        return False
    return bool((condition.lhs - condition.rhs).is_polynomial())
