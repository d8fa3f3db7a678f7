"""The table of translations, and what they work with. The package's docstring has the rules."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from tensorcompat.extend import Function
from tensorcompat.porting.frontend import Formulas, Size, UntranslatableError, Value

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

REAL: dict[str, Function] = {}
COMPLEX: dict[str, Function] = {}


class Layout(NamedTuple):
    """Where a tensor's elements lie in its memory."""

    # The axes from the slowest to the fastest. None if there are gaps or overlaps.
    order: list[int] | None
    offset: Any


class Described:
    """What is known of a tensor. For a complex one, `shape` and `rank` leave the last 2 out."""

    dtype = ""

    def __init__(self, example: Any, number: Callable[[Any], Any]) -> None:
        self._number, self._shape = number, tuple(example.shape)
        self._strides, self._offset = example.stride(), example.storage_offset()
        self.rank = len(self._shape)
        self.is_complex: bool = example.dtype.is_complex
        # Of the real and the imaginary part, for a complex tensor.
        self.dtype = str(example.dtype.to_real()).removeprefix("torch.")
        self.is_float: bool = example.dtype.is_floating_point

    @property
    def shape(self) -> tuple[Any, ...]:
        """An int for each fixed size, and a Size for each that varies."""
        return tuple(map(self._number, self._shape))

    @property
    def count(self) -> Any:
        return self._number(math.prod(self._shape))

    @property
    def layout(self) -> Layout:
        sizes, strides = ([in_example(n) for n in each] for each in (self._shape, self._strides))
        order = sorted(range(self.rank), key=lambda axis: -strides[axis])
        is_dense = all(
            sizes[axis] == 1
            or strides[axis] == math.prod(sizes[inner] for inner in order[at + 1 :])
            for at, axis in enumerate(order)
        )
        return Layout(order if is_dense else None, self._number(self._offset))

    def axis(self, dim: int) -> int:
        """`dim` counted from the front, which is right for a complex tensor's Value too."""
        return dim % max(self.rank, 1)


def in_example(size: Any) -> int:
    number: int | None = size if isinstance(size, int) else size.node.hint
    if number is None:
        raise UntranslatableError("it needs the layout of a tensor whose size depends on values")
    return number


class Operand(Described, Value):
    """A tensor argument. It is a Value, so it can be passed to any op of the Writer."""

    def __init__(
        self, value: Value, example: Any, number: Callable[[Any], Any], overwrite: Function
    ) -> None:
        Value.__init__(self, value.builder, value.node)
        Described.__init__(self, example, number)
        # overwrite(value) is for a write that the op's schema does not declare.
        self.overwrite = overwrite

    def holding(self, value: Value) -> Operand:
        """Another Value with this one's shape and dtype."""
        other = copy.copy(self)
        other.node = value.node
        return other


class Part(Value):
    """The result of `getitem` with this key. A write to it becomes a `setitem`."""

    def __init__(self, value: Value, key: Any) -> None:
        super().__init__(value.builder, value.node)
        self.key = key


class Writer(Formulas):
    """A Builder that knows what the call that is being translated gives."""

    def __init__(self, *signature: Any) -> None:
        super().__init__(*signature)
        self.results: Sequence[Described] = ()
        # The batch counters of the batch norms that have no momentum.
        self.counters: list[Any] = []

    @property
    def result(self) -> Described:
        return self.results[0]

    def cast(self, x: Any, dtype: str | None) -> Any:
        """`astype`, or nothing if `dtype` is None or an Operand already has it."""
        if dtype is None or (isinstance(x, Operand) and x.dtype == dtype):
            return x
        return self.astype(x, dtype)

    def converted(self, x: Operand) -> Any:
        """`x` in the dtype of the result, be either of them complex."""
        if x.is_complex and not self.result.is_complex:
            return self.astype(self.getitem(x, (..., 0)), self.result.dtype)
        value = self.cast(x, self.result.dtype)
        if self.result.is_complex and not x.is_complex:
            return self.stack([value, self.zeros_like(value)], -1)
        return value


def translates(*names: str) -> Callable[[F], F]:
    """`"max"` stands for every overload that has no translation of its own, as `"max.dim"` may.

    `"max.default"` is the overload without a name, and `"torchvision::nms"` is outside ATen.
    """
    return _registering(REAL, names)


def translates_complex(*names: str) -> Callable[[F], F]:
    """For calls with a complex argument or result. A function may have both decorators."""
    return _registering(COMPLEX, names)


def translates_both(*names: str) -> Callable[[F], F]:
    return lambda translation: translates(*names)(translates_complex(*names)(translation))


def _registering(table: dict[str, Function], names: Sequence[str]) -> Callable[[F], F]:
    def register(translation: F) -> F:
        for name in names:
            assert name not in table, f"{name} has two translations"
            table[name] = translation
        return translation

    return register


def covered() -> dict[str, list[str]]:
    """The ops that have a translation, by family."""
    families: dict[str, set[str]] = {}
    for name, translation in (*REAL.items(), *COMPLEX.items()):
        family = translation.__module__.rpartition(".")[2]
        families.setdefault(family, set()).add(name.partition(".")[0])
    return {family: sorted(names) for family, names in sorted(families.items())}
