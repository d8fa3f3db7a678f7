"""The numbers that a source gets for its variable sizes while it is recorded.

Arithmetic gives another symbolic number, and a comparison adds a guard. Any other use specializes
the sizes involved, so none goes unseen. That is why the class is no subclass of int: `range` and C
code would read one of those without asking it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorcompat.core.backend import Function
from tensorcompat.core.sizes.algebra import Formula
from tensorcompat.core.sizes.functions import SIZE_FUNCTIONS
from tensorcompat.core.sizes.unknown import UnknownSize
from tensorcompat.core.trees import map_values, values

if TYPE_CHECKING:
    from tensorcompat.core.sizes.tracker import SizeTracker

_LARGEST_POWER = 8


def is_number(x: Any) -> bool:
    """Of those that follow Python's arithmetic. NumPy's float32 does not."""
    return isinstance(x, (int, float, np.int64))


def apply(function: str, *operands: Any) -> Any:
    """One of SIZE_FUNCTIONS, on plain and symbolic numbers. It adds no guard."""
    operands = tuple(x.item() if isinstance(x, np.generic) else x for x in operands)
    value = SIZE_FUNCTIONS[function](*value_of(operands))
    tracker = next((x.tracker for x in _symbolic_in(operands)), None)
    if tracker is None:
        return value
    formula = tracker.algebra.apply(function, *map(_expression, operands))
    if isinstance(formula, Formula):
        return SymbolicNumber(value, formula, tracker)
    return type(value)(formula)


def smaller(a: Any, b: Any) -> Any:
    return apply("min", a, b)


def larger(a: Any, b: Any) -> Any:
    return apply("max", a, b)


def value_of(tree: Any) -> Any:
    """With the values in this recording, for a framework to run. It specializes nothing."""
    return map_values(lambda x: x.value if type(x) is SymbolicNumber else x, tree)


def specialized(tree: Any) -> Any:
    """With the values in this recording, for a use that the graph cannot follow."""
    for x in _symbolic_in(tree):
        x.tracker.specialize(x.formula.variables)
    return value_of(tree)


def guarded(count: Any) -> int:
    """Its value, for which the graph alone holds. Several sizes may give that value."""
    value: int = value_of(count)
    for x in _symbolic_in(count):
        x.tracker.assume("eq", x.formula, value)
    return value


def variables_in(tree: Any) -> frozenset[str]:
    return frozenset(name for x in _symbolic_in(tree) for name in x.formula.variables)


def always_equal(a: Any, b: Any) -> bool:
    """Of numbers, or sequences of them. False if they are equal only at some sizes."""
    first, second = ([*map(_expression, values(tree))] for tree in (a, b))
    return first == second


def _symbolic_in(tree: Any) -> Iterable[SymbolicNumber]:
    return (x for x in values(tree) if type(x) is SymbolicNumber and x.tracker.is_active)


def _expression(x: Any) -> Any:
    if type(x) is UnknownSize:
        return (id(x),)
    if type(x) is not SymbolicNumber:
        return x
    return x.formula if x.tracker.is_active else x.value


def _compare(relation: str, a: Any, b: Any) -> bool:
    a, b = (x.item() if isinstance(x, np.generic) else x for x in (a, b))
    holds = bool(SIZE_FUNCTIONS[relation](*value_of((a, b))))
    if (x := next(iter(_symbolic_in((a, b))), None)) is None:
        return holds
    return x.tracker.decide(relation, _expression(a), _expression(b), holds=holds)


def _power(base: Any, exponent: Any) -> Any:
    if not (isinstance(base, int) and isinstance(exponent, (int, np.int64))):
        return apply("pow", base, exponent) if base >= 0 else pow(*specialized((base, exponent)))
    if type(exponent) is int and 0 <= exponent <= _LARGEST_POWER:
        return math.prod([base] * exponent)
    power = apply("pow", base, exponent)
    if exponent < 0:
        return power
    # Beyond this a float no longer holds every integer.
    return apply("int", power) if abs(power) < 2**53 else pow(*specialized((base, exponent)))


def _bitwise_and(a: Any, b: Any) -> Any:
    x, mask = (a, b) if type(a) is SymbolicNumber else (b, a)
    if type(mask) is int and (low := mask if mask >= 0 else ~mask) & (low + 1) == 0:
        return x % (low + 1) if mask >= 0 else x - x % (low + 1)
    return operator.and_(*specialized((a, b)))


def _operators(function: Function) -> tuple[Function, Function]:
    """The method, and the reflected one. A tensor gets its turn with anything that is no number."""

    def call(a: Any, b: Any, other: Any) -> Any:
        return function(a, b) if is_number(other) else NotImplemented

    return (lambda self, x: call(self, x, x)), (lambda self, x: call(x, self, x))


def _arithmetic(function: str) -> tuple[Function, Function]:
    return _operators(lambda a, b: apply(function, a, b))


def _comparison(relation: str) -> tuple[Function, Function]:
    return _operators(lambda a, b: _compare(relation, a, b))


def _specializing(function: Function) -> Function:
    return lambda *operands: function(*specialized(operands))


def _as_float(function: str) -> Function:
    return lambda x: apply("float", apply(function, x))


_UFUNCS: dict[str, Function] = {
    "add": operator.add,
    "negative": operator.neg,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "minimum": smaller,
    "maximum": larger,
    "floor": _as_float("floor"),
    "ceil": _as_float("ceil"),
    "sqrt": lambda x: apply("pow", x, 0.5),
    "log2": lambda x: apply("log2", x),
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


class SymbolicNumber:
    __slots__ = ("formula", "tracker", "value")

    def __init__(self, value: Any, formula: Formula, tracker: SizeTracker) -> None:
        self.value, self.formula, self.tracker = value, formula, tracker

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(size, int)` holds."""
        return type(self.value)

    __add__, __radd__ = _arithmetic("add")
    __sub__, __rsub__ = _arithmetic("sub")
    __mul__, __rmul__ = _arithmetic("mul")
    __truediv__, __rtruediv__ = _arithmetic("truediv")
    __floordiv__, __rfloordiv__ = _arithmetic("floordiv")
    __mod__, __rmod__ = _arithmetic("mod")
    __divmod__, __rdivmod__ = _operators(lambda a, b: (a // b, a % b))
    __pow__, __rpow__ = _operators(_power)
    __lshift__, __rlshift__ = _operators(lambda a, b: a * 2**b)
    __rshift__, __rrshift__ = _operators(lambda a, b: a // 2**b)
    __and__, __rand__ = _operators(_bitwise_and)
    __or__, __ror__ = _operators(_specializing(operator.or_))
    __xor__, __rxor__ = _operators(_specializing(operator.xor))
    __lt__, __gt__ = _comparison("lt")
    __le__, __ge__ = _comparison("le")
    __eq__, __ne__ = _comparison("eq")[0], _comparison("ne")[0]
    __index__, __int__ = _specializing(operator.index), _specializing(int)
    __float__, __hash__ = _specializing(float), _specializing(hash)
    __repr__, __format__ = _specializing(repr), _specializing(format)

    def __bool__(self) -> bool:
        return _compare("ne", self, 0)

    def __pos__(self) -> Any:
        return self

    def __neg__(self) -> Any:
        return apply("mul", -1, self)

    def __invert__(self) -> Any:
        return -self - 1

    def __abs__(self) -> Any:
        return larger(self, -self)

    def __floor__(self) -> Any:
        return apply("floor", self)

    def __ceil__(self) -> Any:
        return apply("ceil", self)

    def __trunc__(self) -> Any:
        return apply("int", self)

    def __round__(self, digits: int | None = None) -> Any:
        if isinstance(self.value, int) and (digits is None or digits >= 0):
            return self
        return apply("round", self, digits)

    def __deepcopy__(self, _: Any = None) -> SymbolicNumber:
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any]]:
        return operator.pos, (specialized(self),)

    def __reduce_ex__(self, _: Any) -> tuple[Callable[..., Any], tuple[Any]]:
        return self.__reduce__()

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.value, name)
        specialized(self)
        return attribute

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        is_plain = method == "__call__" and not options and all(map(is_number, operands))
        if is_plain and ufunc.__name__ in _UFUNCS:
            scalars = (x.item() if isinstance(x, np.generic) else x for x in operands)
            return _UFUNCS[ufunc.__name__](*scalars)
        return getattr(ufunc, method)(*specialized(operands), **options)


def symbolic_sizes(tracker: SizeTracker) -> dict[str, Any]:
    return {
        name: SymbolicNumber(size, tracker.algebra.variable(name), tracker)
        if name in tracker.followed
        else size
        for name, size in tracker.sizes.items()
    }


class SymbolicShape(tuple[Any, ...]):
    """A tuple compares its items even with one of another length, which would add guards."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple) and len(self) == len(other) and super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__
