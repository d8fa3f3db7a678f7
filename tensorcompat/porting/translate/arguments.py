"""The forms that a translation's arguments take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias, TypeVar

from tensorcompat.ir.builder import Length, Number, Value

TensorOrNumber: TypeAlias = Value | Number
Lengths: TypeAlias = Sequence[Length]
# One number may stand for every axis.
PerAxis: TypeAlias = Length | Lengths
# The axes to reduce. None stands for all.
Dims: TypeAlias = int | Sequence[int] | None
L = TypeVar("L", bound=Length)


def per_axis(values: L | Sequence[L], count: int) -> tuple[L, ...]:
    listed = tuple(values) if isinstance(values, Sequence) else (values,)
    return listed * count if len(listed) == 1 else listed


def key_along(dim: int, entry: object) -> tuple[object, ...]:
    """The key that applies `entry` to one axis."""
    if dim < 0:
        return (..., entry, *[slice(None)] * (-1 - dim))
    return (*[slice(None)] * dim, entry)
