"""The table of translations, and what they work with. The package's docstring has the rules."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from tensorcompat.extend import Function, Tensor
from tensorcompat.porting import frontend
from tensorcompat.porting.frontend import (
    Length,
    Signature,
    Size,
    TensorInfo,
    TranslationTable,
    UntranslatableError,
    Value,
)

__all__ = [
    "Operand",
    "Size",
    "UntranslatableError",
    "Value",
    "Writer",
    "translates",
    "translates_both",
    "translates_complex",
]

F = TypeVar("F", bound=Function)

# `"max"` stands for every overload that has no translation of its own, as `"max.dim"` may.
# `"max.default"` is the overload without a name, and `"torchvision::nms"` is outside ATen.
REAL = TranslationTable()
# For calls with a complex argument or result. A function may be in both tables.
COMPLEX = TranslationTable()
translates, translates_complex = REAL.register, COMPLEX.register


class Layout(NamedTuple):
    """Where a tensor's elements lie in its memory."""

    # The axes from the slowest to the fastest. None if there are gaps or overlaps.
    order: list[int] | None
    offset: Length


class AtenInfo(TensorInfo):
    """For a complex tensor, `dtype` is that of its parts, and `shape` leaves the last 2 out."""

    def __init__(self, example: Tensor, number: Callable[[Any], Length]) -> None:
        TensorInfo.__init__(
            self, str(example.dtype.to_real()).removeprefix("torch."), example.shape
        )
        self._number, self._strides, self._offset = (
            number,
            example.stride(),
            example.storage_offset(),
        )
        self.is_complex: bool = example.dtype.is_complex

    @property
    def is_float(self) -> bool:
        return super().is_float and not self.is_complex

    @property
    def shape(self) -> tuple[Any, ...]:
        """An int for each fixed size, and a Size for each that varies."""
        return tuple(map(self._number, self._shape))

    @property
    def count(self) -> Length:
        return self._number(math.prod(self._shape))

    @property
    def layout(self) -> Layout:
        sizes, strides = ([in_example(n) for n in each] for each in (self._shape, self._strides))
        order = sorted(range(self.ndim), key=lambda axis: -strides[axis])
        is_dense = all(
            sizes[axis] == 1
            or strides[axis] == math.prod(sizes[inner] for inner in order[at + 1 :])
            for at, axis in enumerate(order)
        )
        return Layout(order if is_dense else None, self._number(self._offset))


def in_example(size: Any) -> int:
    number: int | None = size if isinstance(size, int) else size.node.hint
    if number is None:
        raise UntranslatableError("it needs the layout of a tensor whose size depends on values")
    return number


class Operand(AtenInfo, frontend.Operand):
    def __init__(
        self, value: Value, example: Tensor, number: Callable[[Any], Length], overwrite: Function
    ) -> None:
        Value.__init__(self, value.builder, value.node)
        AtenInfo.__init__(self, example, number)
        # overwrite(value) is for a write that the op's schema does not declare.
        self.overwrite = overwrite

    def holding(self, value: Value) -> Operand:
        """Another Value with this one's shape and dtype."""
        other = copy.copy(self)
        other.node = value.node
        return other


class Part(Value):
    """The result of `getitem` with this key. A write to it becomes a `setitem`."""

    def __init__(self, value: Value, key: tuple[object, ...]) -> None:
        super().__init__(value.builder, value.node)
        self.key = key


class Writer(frontend.Writer):
    results: Sequence[AtenInfo]
    result: AtenInfo

    def __init__(self, signature: Signature) -> None:
        super().__init__(signature)
        # The batch counters of the batch norms that have no momentum.
        self.counters: list[Any] = []

    def converted(self, x: Operand) -> Value:
        """`x` in the dtype of the result, be either of them complex."""
        if x.is_complex and not self.result.is_complex:
            return self.astype(self.getitem(x, (..., 0)), self.result.dtype)
        value = self.cast(x)
        if self.result.is_complex and not x.is_complex:
            return self.stack([value, self.zeros_like(value)], -1)
        return value


def translates_both(*names: str) -> Callable[[F], F]:
    return lambda translation: translates(*names)(translates_complex(*names)(translation))


def covered() -> dict[str, list[str]]:
    """The ops that have a translation, by family."""
    families: dict[str, set[str]] = {}
    for family, names in (*REAL.covered().items(), *COMPLEX.covered().items()):
        families.setdefault(family, set()).update(name.partition(".")[0] for name in names)
    return {family: sorted(names) for family, names in sorted(families.items())}
