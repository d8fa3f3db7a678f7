"""Formulas over the variable sizes, simplified far enough that equal sizes get one formula.

Integer arithmetic is exact, so it is rearranged freely. Float arithmetic stays as the source wrote
it, since another order could round `int(n * 0.1 * 3)` to another integer.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, cast

from tensorcompat.core.sizes.functions import SIZE_FUNCTIONS

_ROUNDINGS = ("floor", "ceil", "int")
_COMPARISONS = ("eq", "ne", "lt", "le")


class Formula:
    """An Algebra makes each only once, so equal formulas are the same object."""

    # No dataclass, since those would add a sixth to the import of tensorcompat.
    def __init__(
        self,
        function: str,
        operands: tuple[Any, ...],
        is_integer: bool,
        variables: frozenset[str],
        order: int,
    ) -> None:
        # "variable", "polynomial", or a key of SIZE_FUNCTIONS.
        self.function = function
        # A variable has its name here.
        self.operands = operands
        self.is_integer, self.variables, self.order = is_integer, variables, order
        self.terms: Polynomial = {}


Expression = Formula | int | float
# The coefficient of each product of factors. The constant's product is empty.
Polynomial = dict[tuple[Formula, ...], int]
Interval = tuple[float, float]


def is_integer(x: Expression) -> bool:
    return x.is_integer if isinstance(x, Formula) else isinstance(x, int)


def terms_of(x: Expression) -> Polynomial:
    if isinstance(x, Formula):
        return x.terms or {(x,): 1}
    return {(): int(x)} if x else {}


class Algebra:
    def __init__(self) -> None:
        self._made: dict[Any, Formula] = {}
        self.ranges: dict[str, Interval] = {}
        self._bounds: dict[Formula, Interval] = {}

    def variable(self, name: str) -> Formula:
        self.ranges.setdefault(name, (1, math.inf))
        return self._formula("variable", (name,), True, frozenset([name]))

    def restrict(self, name: str, low: float, high: float) -> None:
        """Later results hold only within this range."""
        before = self.ranges[name]
        self.ranges[name] = max(low, before[0]), min(high, before[1])
        self._bounds.clear()

    def apply(self, function: str, *operands: Any) -> Expression:
        if not any(isinstance(x, Formula) for x in operands):
            return cast(Expression, SIZE_FUNCTIONS[function](*operands))
        if function == "choose" and not isinstance(operands[0], Formula):
            return cast(Expression, operands[1] if operands[0] else operands[2])
        if function in _ROUNDINGS and (whole := self._whole(operands[0])) is not None:
            return whole
        are_integers = all(is_integer(x) for x in operands[function == "choose" :])
        if are_integers and (simple := self._of_integers(function, *operands)) is not None:
            return simple
        if function in ("truediv", "pow", "float", "log", "log2"):
            return self._call(function, operands, False)
        is_whole = function in (*_ROUNDINGS, *_COMPARISONS, "not") or operands[1:] == (None,)
        return self._call(function, operands, are_integers or is_whole)

    def bounds(self, x: Expression) -> Interval:
        if not isinstance(x, Formula):
            return x, x
        if x not in self._bounds:
            self._bounds[x] = self._bounds_of(x)
        return self._bounds[x]

    def polynomial(self, terms: Iterable[tuple[Iterable[Formula], int]]) -> Expression:
        total: Counter[tuple[Formula, ...]] = Counter()
        for factors, coefficient in terms:
            total[tuple(sorted(factors, key=lambda x: x.order))] += coefficient
        ordered = sorted(total, key=lambda factors: (-len(factors), [x.order for x in factors]))
        kept = {factors: total[factors] for factors in ordered if total[factors]}
        if not any(kept):
            return kept.get((), 0)
        if list(kept.values()) == [1] and len(only := next(iter(kept))) == 1:
            return only[0]
        variables = frozenset(name for xs in kept for x in xs for name in x.variables)
        formula = self._formula("polynomial", tuple(kept.items()), True, variables)
        formula.terms = kept
        return formula

    def _formula(
        self, function: str, operands: tuple[Any, ...], integer: bool, variables: frozenset[str]
    ) -> Formula:
        key = function, operands, tuple(map(type, operands))
        if key not in self._made:
            self._made[key] = Formula(function, operands, integer, variables, len(self._made))
        return self._made[key]

    def _call(self, function: str, operands: tuple[Any, ...], integer: bool) -> Formula:
        names = (name for x in operands if isinstance(x, Formula) for name in x.variables)
        return self._formula(function, operands, integer, frozenset(names))

    def _whole(self, x: Expression) -> Expression | None:
        """`x` as an integer, if it has no fraction, as `n * 2.0` has none."""
        if is_integer(x):
            return x
        if not isinstance(x, Formula):
            return int(x) if float(x).is_integer() and abs(x) < 2**24 else None
        if x.function not in ("float", "add", "sub", "mul"):
            return None
        parts = [*map(self._whole, x.operands)]
        if None in parts:
            return None
        return parts[0] if x.function == "float" else self.apply(x.function, *parts)

    def _of_integers(self, function: str, a: Any, b: Any = None, *_: Any) -> Expression | None:
        if function in ("add", "sub"):
            sign = 1 if function == "add" else -1
            others = ((factors, sign * by) for factors, by in terms_of(b).items())
            return self.polynomial([*terms_of(a).items(), *others])
        if function == "mul":
            pairs = itertools.product(terms_of(a).items(), terms_of(b).items())
            return self.polynomial((x[0] + y[0], x[1] * y[1]) for x, y in pairs)
        if function in ("floordiv", "mod"):
            return self._divided(function, a, b)
        if function not in ("min", "max", *_COMPARISONS):
            return None
        low, high = self.bounds(self.apply("sub", a, b))
        if function in ("min", "max"):
            if high <= 0 or low >= 0:
                return cast(Expression, a if (high <= 0) == (function == "min") else b)
            return None
        answers = {SIZE_FUNCTIONS[function](gap, 0) for gap in (low, high, min(max(low, 0), high))}
        return answers.pop() if len(answers) == 1 else None

    def _divided(self, function: str, a: Expression, b: Expression) -> Expression | None:
        """Takes the multiples of the divisor out of the dividend."""
        if a is b:
            return int(function == "floordiv")
        if len(terms_of(b)) != 1:
            return None
        ((divisors, by),) = terms_of(b).items()
        whole, left = [], []
        for factors, coefficient in terms_of(a).items():
            if Counter(divisors) <= Counter(factors) and not (factors and coefficient % by):
                whole.append(((Counter(factors) - Counter(divisors)).elements(), coefficient // by))
                coefficient %= by
            left.append((factors, coefficient))
        quotient, rest = self.polynomial(whole), self.polynomial(left)
        low, high = self.bounds(rest)
        if rest == 0 or 0 <= low <= high < self.bounds(b)[0]:
            return rest if function == "mod" else quotient
        if function == "mod":
            return self._call("mod", (rest, b), True)
        return self.apply("add", quotient, self._quotient(rest, b))

    def _quotient(self, a: Expression, b: Expression) -> Expression:
        """`(n // 2 + 1) // 2` is `(n + 2) // 4`, so a chain of strides stays one division."""
        scale, inner, offset = linear(a)
        if scale == 1 and (step := divisor_of(inner)) and isinstance(b, int) and b > 0:
            assert inner is not None
            dividend = self.apply("add", inner.operands[0], offset * step)
            return self.apply("floordiv", dividend, step * b)
        return self._call("floordiv", (a, b), True)

    def _bounds_of(self, x: Formula) -> Interval:
        if x.function == "variable":
            return self.ranges[x.operands[0]]
        if x.function == "polynomial":
            products = [
                _product([(by, by), *map(self.bounds, factors)]) for factors, by in x.terms.items()
            ]
            return sum(low for low, _ in products), sum(high for _, high in products)
        if x.function in ("min", "max") and x.is_integer:
            lows, highs = zip(*map(self.bounds, x.operands), strict=True)
            return SIZE_FUNCTIONS[x.function](*lows), SIZE_FUNCTIONS[x.function](*highs)
        if x.function in ("floordiv", "mod") and x.is_integer:
            (low, high), (least, most) = map(self.bounds, x.operands)
            if least > 0 and x.function == "mod":
                return 0, most - 1
            if least == most > 0:
                return _floored(low, least), _floored(high, least)
            if least > 0 <= low:
                return 0, high
        return -math.inf, math.inf


def linear(x: Expression) -> tuple[int, Formula | None, int]:
    """`(scale, factor, offset)` if `x` is `scale * factor + offset`, and else no factor."""
    terms = dict(terms_of(x))
    offset = terms.pop((), 0)
    if len(terms) != 1 or len(factors := next(iter(terms))) != 1:
        return 0, None, offset
    return terms[factors], factors[0], offset


def divisor_of(x: Formula | None) -> int:
    """The positive constant by which `x` divides an integer, or 0."""
    if x is None or x.function != "floordiv" or not x.is_integer:
        return 0
    return max(x.operands[1], 0) if isinstance(x.operands[1], int) else 0


def _floored(bound: float, divisor: float) -> float:
    return bound // divisor if math.isfinite(bound) else bound


def _product(intervals: Iterable[Interval]) -> Interval:
    low = high = 1.0
    for interval in intervals:
        ends = [a * b if a and b else 0 for a in (low, high) for b in interval]
        low, high = min(ends), max(ends)
    return low, high
