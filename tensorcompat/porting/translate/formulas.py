"""What several frontends need and no op gives, written in ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat.ir.builder import Builder, Value


def per_axis(values: Any, count: int) -> tuple[Any, ...]:
    """One number may stand for every axis."""
    listed = tuple(values) if isinstance(values, Sequence) else (values,)
    return listed * count if len(listed) == 1 else listed


def key_along(dim: int, entry: Any) -> tuple[Any, ...]:
    """The key that applies `entry` to one axis."""
    if dim < 0:
        return (..., entry, *[slice(None)] * (-1 - dim))
    return (*[slice(None)] * dim, entry)


class Formulas(Builder):
    """Each branch of a `where` gets an argument at which it is finite, or its gradient is NaN."""

    def negated_where(self, condition: Value, x: Value) -> Any:
        return self.where(condition, -x, x)

    def rounded_away(self, x: Value, dtype: str = "float32") -> Any:
        """Halves go away from zero. Adding 0.5 first would round the float below it up."""
        whole = self.floor(self.abs(x))
        return self.sign(x) * (whole + self.astype(self.ge(self.abs(x) - whole, 0.5), dtype))

    def variation(self, x: Value) -> Any:
        """Zeros, through which the gradient reaches each finite element of `x`."""
        finite = self.where(self.isfinite(x), x, 0.0)
        return finite - self.stop_gradient(finite)

    def with_gradient_of(self, value: Value, surrogate: Value) -> Any:
        """Where `surrogate` is not finite, the value is kept and no gradient passes."""
        return self.stop_gradient(value) + self.variation(surrogate)

    def isclose(self, x: Value, other: Value, rtol: float, atol: float, equal_nan: bool) -> Any:
        gap = self.abs(x - other)
        is_near = self.logical_and(self.isfinite(gap), self.le(gap, self.abs(other) * rtol + atol))
        close = self.logical_or(self.eq(x, other), is_near)
        if not equal_nan:
            return close
        return self.logical_or(close, self.logical_and(self.isnan(x), self.isnan(other)))

    def reduced(self, losses: Value, reduction: str) -> Any:
        return losses if reduction == "none" else self.call(reduction, losses)

    def along(self, line: Value, dim: int, rank: int) -> Any:
        """A 1-d tensor, shaped to broadcast along the axis `dim` of `rank` axes."""
        return line if dim == rank - 1 else self.reshape(line, (-1, *[1] * (rank - dim - 1)))

    def cross(self, x: Value, other: Value, dim: int) -> Any:
        turned = x * self.roll(other, -1, dim) - self.roll(x, -1, dim) * other
        return self.roll(turned, -1, dim)

    def unrolled_rnn(
        self,
        activation: str,
        x: Value,
        h: Value,
        cells: Sequence[Sequence[Any]],
        *,
        steps: int,
        directions: int,
        dropout: float = 0.0,
    ) -> tuple[Any, Any]:
        """The outputs and last states of a plain network, with time on the first axis.

        A cell has the input and hidden weights of a layer in one direction, then any biases.
        """
        finals = []
        for first in range(0, len(cells), directions):
            x, sides = self.dropout(x, dropout) if first and dropout else x, []
            for at in range(first, first + directions):
                order = -1 if at % directions else 1
                states = [self.getitem(h, at)]
                driven = self.items(self.unbind(self.linear(x, *cells[at][::2])), steps)
                for term in driven[::order]:
                    kept = self.linear(states[-1], *cells[at][1::2])
                    states.append(self.call(activation, term + kept))
                finals.append(states[-1])
                sides.append(self.stack(states[1:][::order]))
            x = self.cat(sides, -1) if directions > 1 else sides[0]
        return x, self.stack(finals)
