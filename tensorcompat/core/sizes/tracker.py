"""What one recording learns about the variable sizes: its guards, and where it loses track."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tensorcompat.core.frames import source_line
from tensorcompat.core.sizes.algebra import (
    Algebra,
    Expression,
    Formula,
    divisor_of,
    is_integer,
    linear,
    terms_of,
)
from tensorcompat.core.sizes.printing import text_of

_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "le", "le": "lt"}


def opposite(relation: str, a: Expression, b: Expression) -> tuple[str, Expression, Expression]:
    return (
        (_OPPOSITES[relation], a, b) if relation in ("eq", "ne") else (_OPPOSITES[relation], b, a)
    )


class SizeTracker:
    """`sizes` has the values in this recording. All but the `plain` ones are followed."""

    def __init__(self, sizes: Mapping[str, int], plain: Iterable[str] = ()) -> None:
        self.sizes, self.algebra = dict(sizes), Algebra()
        self.followed = frozenset(sizes).difference(plain)
        self._guards: dict[Formula, None] = {}
        # By size: the source's line at which it became a plain number.
        self.specialized: dict[str, str] = {}
        # Afterwards, a symbolic number that the source has kept acts as its value.
        self.is_active = True

    def specialize(self, names: Iterable[str]) -> None:
        """The graph holds only for the present values of these sizes."""
        for name in sorted(set(names) - self.specialized.keys()):
            self.specialized[name] = source_line()

    def decide(self, relation: str, a: Expression, b: Expression, *, holds: bool) -> bool:
        """The answer to a comparison. `holds` is the one at the sizes of this recording."""
        self.assume(*((relation, a, b) if holds else opposite(relation, a, b)))
        return holds

    def assume(self, relation: str, a: Expression, b: Expression) -> None:
        """Adds a guard: the graph holds only for sizes at which `a relation b` does."""
        for size, cut in ((a, b), (b, a)) if relation == "eq" else ():
            # A slice of a table of positions leads to this.
            if isinstance(cut, Formula) and cut.function == "min" and size in cut.operands:
                relation, a, b = "le", size, cut.operands[cut.operands[0] == size]
        condition = self.algebra.apply(relation, a, b)
        if not isinstance(condition, Formula):
            return
        if not (is_integer(a) and is_integer(b) and self._as_range(relation, a, b)):
            self._guards[condition] = None

    def guards(self) -> Iterator[tuple[Formula, str]]:
        """Each condition, with its text."""
        plain = Algebra()  # The recording's own takes the ranges for granted.
        for name, (low, high) in self.algebra.ranges.items():
            size = plain.variable(name)
            if low == 2 and len(self.sizes) == 1:
                low = 1  # There is only one such shape, so running the source and the port decides.
            if isinstance(least := plain.apply("le", int(low), size), Formula):
                yield least, f"{name} >= {int(low)}"
            if high < math.inf and isinstance(most := plain.apply("le", size, int(high)), Formula):
                yield most, f"{name} <= {int(high)}"
        yield from ((guard, text_of(guard)) for guard in self._guards)

    def _as_range(self, relation: str, a: Expression, b: Expression) -> bool:
        """Narrows a size's range instead, if that says the same."""
        gap = self.algebra.apply("sub", b, a)
        if relation == "ne":
            low, high = self.algebra.bounds(gap)
            return (low == 0 and self._narrow(gap, 1, math.inf)) or (
                high == 0 and self._narrow(gap, -math.inf, -1)
            )
        return self._narrow(gap, int(relation == "lt"), 0 if relation == "eq" else math.inf)

    def _narrow(self, x: Expression, low: Any, high: Any) -> bool:
        """Solves `low <= x <= high` for a size, from the outermost operation inwards."""
        scale, inner, offset = linear(x)
        if inner is None:
            return False
        low, high = sorted(((low - offset) / scale, (high - offset) / scale))
        low = math.ceil(low) if math.isfinite(low) else low
        high = math.floor(high) if math.isfinite(high) else high
        if inner.function == "variable":
            self.algebra.restrict(name := inner.operands[0], low, high)
            if len(set(self.algebra.ranges[name])) == 1:
                self.specialize([name])
            return True
        if step := divisor_of(inner):
            return self._narrow(inner.operands[0], low * step, high * step + step - 1)
        if inner.function in ("min", "max") and inner.is_integer:
            free, limit = sorted(inner.operands, key=lambda part: not any(terms_of(part)))
            if isinstance(limit, int):
                # Where the limit itself is allowed, so is everything that it cuts off.
                high = math.inf if inner.function == "min" and limit <= high else high
                low = -math.inf if inner.function == "max" and limit >= low else low
                return self._narrow(free, low, high)
        return False
