"""What several frontends need and no op gives, written in ops."""

from __future__ import annotations

import string
from collections.abc import Iterable, Sequence

from tensorcompat.ir.builder import Builder, Value


class Formulas(Builder):
    """Each branch of a `where` gets an argument at which it is finite, or its gradient is NaN."""

    def negated_where(self, condition: Value, x: Value) -> Value:
        return self.where(condition, -x, x)

    def rounded_away(self, x: Value, dtype: str = "float32") -> Value:
        """Halves go away from zero. Adding 0.5 first would round the float below it up."""
        whole = self.floor(self.abs(x))
        return self.sign(x) * (whole + self.astype(self.ge(self.abs(x) - whole, 0.5), dtype))

    def variation(self, x: Value) -> Value:
        """Zeros, through which the gradient reaches each finite element of `x`."""
        finite = self.where(self.isfinite(x), x, 0.0)
        return finite - self.stop_gradient(finite)

    def with_gradient_of(self, value: Value, surrogate: Value) -> Value:
        """Where `surrogate` is not finite, the value is kept and no gradient passes."""
        return self.stop_gradient(value) + self.variation(surrogate)

    def isclose(self, x: Value, other: Value, rtol: float, atol: float, equal_nan: bool) -> Value:
        gap = self.abs(x - other)
        is_near = self.logical_and(self.isfinite(gap), self.le(gap, self.abs(other) * rtol + atol))
        close = self.logical_or(self.eq(x, other), is_near)
        if not equal_nan:
            return close
        return self.logical_or(close, self.logical_and(self.isnan(x), self.isnan(other)))

    def reduced(self, losses: Value, reduction: str) -> Value:
        return losses if reduction == "none" else self.call(reduction, losses)

    def along(self, line: Value, dim: int, rank: int) -> Value:
        """A 1-d tensor, shaped to broadcast along the axis `dim` of `rank` axes."""
        return line if dim == rank - 1 else self.reshape(line, (-1, *[1] * (rank - dim - 1)))

    def cross(self, x: Value, other: Value, dim: int) -> Value:
        turned = x * self.roll(other, -1, dim) - self.roll(x, -1, dim) * other
        return self.roll(turned, -1, dim)

    def tensordot(self, x: Value, other: Value, own: Iterable[int], others: Iterable[int]) -> Value:
        left = string.ascii_letters[: x.ndim]
        right = list(string.ascii_letters[x.ndim : x.ndim + other.ndim])
        for dim, other_dim in zip(own, others, strict=True):
            right[other_dim] = left[dim]
        kept = "".join(label for label in (*left, *right) if (label in left) != (label in right))
        return self.einsum(f"{left},{''.join(right)}->{kept}", x, other)

    def gru_cell(self, x: Value, h: Value, weights: Sequence[Value | None]) -> Value:
        """`weights` are the input and hidden weights, and then their biases."""
        found = self.gru(
            self.unsqueeze(x, 0), self.unsqueeze(h, 0), self._with_both_biases(weights)
        )
        return self.squeeze(self.item(found, 0), 0)

    def lstm_cell(
        self, x: Value, state: Sequence[Value], weights: Sequence[Value | None]
    ) -> list[Value]:
        first = tuple(self.unsqueeze(part, 0) for part in state)
        final = self.item(
            self.lstm(self.unsqueeze(x, 0), first, self._with_both_biases(weights)), 1
        )
        return [self.squeeze(part, 0) for part in self.items(final, 2)]

    def _with_both_biases(self, weights: Sequence[Value | None]) -> list[Value | None]:
        """A cell may have one bias, and the ops take both or neither."""
        if given := [bias for bias in weights[2:] if bias is not None]:
            return [self.zeros_like(given[0]) if w is None else w for w in weights]
        return list(weights[:2])

    def unrolled_rnn(
        self,
        activation: str,
        x: Value,
        h: Value,
        cells: Sequence[Sequence[Value | None]],
        *,
        steps: int,
        directions: int,
        dropout: float = 0.0,
    ) -> tuple[Value, Value]:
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
