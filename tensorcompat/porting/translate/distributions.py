"""Draws that a source makes from uniform ones while it is captured, so that its port can too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorcompat import ops
from tensorcompat.core.backend import Tensor

# A float32 draw has 24 bits. A wider range takes three draws, which fill an int64.
_WIDEST, _DIGIT = 2**24, 2**21


def random_integers(uniform: Callable[[], Tensor], low: Any, high: Any) -> Tensor:
    """int64 from `low` up to `high`. Each call of `uniform` gives new draws from [0, 1)."""

    def below(count: Any) -> Tensor:
        return ops.astype(ops.mul(uniform(), count), "int64")

    span = high - low
    # A span that follows a size is no int, and comparing it would limit that size.
    if type(span) is not int or span <= _WIDEST:
        return ops.add(below(span), low)
    bits = below(_DIGIT)
    for _ in range(2):
        bits = ops.add(ops.mul(bits, _DIGIT), below(_DIGIT))
    return ops.add(ops.remainder(bits, span), low)
