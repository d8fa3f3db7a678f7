"""The table of translations, and what they work with. The package's docstring has the rules."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from tensorcompat.extend import Function
from tensorcompat.porting.frontend import Alias, Builder, Size, UntranslatableError, Value

__all__ = [
    "Operand",
    "Size",
    "UntranslatableError",
    "Value",
    "Writer",
    "translates",
    "translates_complex",
]

F = TypeVar("F", bound=Function)

REAL: dict[str, Function] = {}
COMPLEX: dict[str, Function] = {}


class Layout(NamedTuple):
    """Where a tensor's elements lie in its memory."""

    strides: tuple[Any, ...]
    offset: Any


class Described:
    """What is known of a tensor. For a complex one, `shape` and `rank` leave the last 2 out."""

    def __init__(self, example: Any, number: Callable[[Any], Any]) -> None:
        self._example, self._number = example, number
        self.rank: int = example.dim()
        self.is_complex: bool = example.is_complex()
        # Of the real and the imaginary part, for a complex tensor.
        self.dtype: str = str(example.dtype.to_real()).removeprefix("torch.")
        self.is_float: bool = example.is_floating_point()

    @property
    def shape(self) -> tuple[Any, ...]:
        """An int for each fixed size, and a Size for each that varies."""
        return tuple(map(self._number, self._example.shape))

    @property
    def count(self) -> Any:
        return math.prod(self.shape)

    @property
    def layout(self) -> Layout:
        strides = tuple(map(self._number, self._example.stride()))
        return Layout(strides, self._number(self._example.storage_offset()))

    def axis(self, dim: int) -> int:
        """`dim` counted from the front, which is right for a complex tensor's Value too."""
        return dim % max(self.rank, 1)


class Operand(Value, Described):
    """A tensor argument. It is a Value, so it can be passed to any op of the Writer."""

    def __init__(
        self, value: Value, example: Any, number: Callable[[Any], Any], alias: Alias | None = None
    ) -> None:
        Value.__init__(self, value.builder, value.node)
        Described.__init__(self, example, number)
        self.alias = alias

    def holding(self, value: Value) -> Operand:
        """Another Value with this one's shape and dtype."""
        return Operand(value, self._example, self._number)


class Writer(Builder):
    """A Builder that knows what the call that is being translated gives."""

    def __init__(self) -> None:
        super().__init__()
        self.results: Sequence[Described] = ()

    @property
    def result(self) -> Described:
        return self.results[0]

    def cast(self, x: Any, dtype: str | None) -> Any:
        """`astype`, or nothing if `dtype` is None or an Operand already has it."""
        if dtype is None or (isinstance(x, Operand) and x.dtype == dtype):
            return x
        return self.astype(x, dtype)


def translates(*names: str) -> Callable[[F], F]:
    """`"max"` stands for every overload that has no translation of its own, as `"max.dim"` may.

    `"max.default"` is the overload without a name, and `"torchvision::nms"` is outside ATen.
    """
    return _registering(REAL, names)


def translates_complex(*names: str) -> Callable[[F], F]:
    """For calls with a complex argument or result. A function may have both decorators."""
    return _registering(COMPLEX, names)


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
