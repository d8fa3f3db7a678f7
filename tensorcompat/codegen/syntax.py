"""A small syntax tree of Python's expressions. Emitters decide on the tree, and print it last.

A name from a model enters as a `Literal`, or through `naming.identifier`, and so is never run.
"""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

# The widest expression that stands where it is used, instead of getting a variable.
WIDEST_INLINED = 60
# The other operators always get parentheses beside one, since few readers know how they bind.
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "@": 2, "**": 4}
_NEGATION, _ATOM = 3, 5


@dataclass(frozen=True)
class Syntax(ABC):
    """Two trees are equal if they print the same."""

    @abstractmethod
    def parts(self) -> Iterable[Part]:
        """Its punctuation and its children, from left to right."""

    @functools.cached_property
    def text(self) -> str:
        return "".join(part if isinstance(part, str) else part.text for part in self.parts())

    @property
    def width(self) -> int:
        return len(self.text)

    def names(self) -> set[str]:
        """The variables, functions and modules that it names."""
        return names_in(part for part in self.parts() if isinstance(part, Syntax))


Part = str | Syntax


def names_in(trees: Iterable[Syntax]) -> set[str]:
    return {name for tree in trees for name in tree.names()}


@dataclass(frozen=True)
class Code(Syntax):
    """An expression."""

    # For a number that follows from sizes: int, or float if it may be one. None for a tensor.
    number: type | None = field(default=None, kw_only=True, compare=False)

    @property
    def binding(self) -> int:
        """How tightly it holds together beside an operator."""
        return _ATOM


@dataclass(frozen=True)
class Name(Code):
    name: str

    def parts(self) -> Iterable[Part]:
        return (self.name,)

    def names(self) -> set[str]:
        return {self.name}


@dataclass(frozen=True)
class Literal(Code):
    """It keeps its spelling and not its value, since 1, 1.0 and True are equal values."""

    spelling: str

    def parts(self) -> Iterable[Part]:
        return (self.spelling,)


@dataclass(frozen=True)
class Attribute(Code):
    value: Code
    name: str

    def parts(self) -> Iterable[Part]:
        return *_enclosed(self.value), ".", self.name


@dataclass(frozen=True)
class Keyword(Code):
    """An argument by name, or a parameter with its default."""

    name: str
    value: Code

    def parts(self) -> Iterable[Part]:
        return self.name, "=", self.value


@dataclass(frozen=True)
class FunctionCall(Code):
    function: Code
    arguments: tuple[Code, ...]

    def parts(self) -> Iterable[Part]:
        return self.function, "(", *separated(self.arguments), ")"

    def with_keywords(self, **kwargs: Any) -> FunctionCall:
        more = (Keyword(name, as_code(value)) for name, value in kwargs.items())
        return replace(self, arguments=(*self.arguments, *more))


@dataclass(frozen=True)
class Subscript(Code):
    value: Code
    key: Code

    def parts(self) -> Iterable[Part]:
        return *_enclosed(self.value), "[", self.key, "]"


@dataclass(frozen=True)
class Colons(Code):
    """A slice in a subscript, or an entry of a dict."""

    items: tuple[Code | None, ...]

    def parts(self) -> Iterable[Part]:
        return separated((item or "" for item in self.items), ":")


@dataclass(frozen=True)
class Items(Code):
    """A tuple, list or dict. Without brackets it is a bare tuple, as in `a, b = ...`."""

    items: tuple[Code, ...]
    brackets: str = ""

    def parts(self) -> Iterable[Part]:
        comma = "," * (len(self.items) == 1 and self.brackets in ("", "()"))
        return self.brackets[:1], *separated(self.items), comma, self.brackets[1:]


@dataclass(frozen=True)
class Prefixed(Code):
    # "-", "not " or "*".
    sign: str
    value: Code

    @property
    def binding(self) -> int:
        return _NEGATION if self.sign == "-" else 0

    def parts(self) -> Iterable[Part]:
        return self.sign, *_enclosed(self.value)


@dataclass(frozen=True)
class Operation(Code):
    left: Code
    sign: str
    right: Code

    @property
    def binding(self) -> int:
        return _BINDING.get(self.sign, 0)

    def parts(self) -> Iterable[Part]:
        if self.sign == "**":
            left, right = _ATOM, _NEGATION
        elif self.sign == "@" or not self.binding:
            left = right = _NEGATION
        else:
            left, right = self.binding, self.binding + 1
        return *_enclosed(self.left, left), f" {self.sign} ", *_enclosed(self.right, right)


@dataclass(frozen=True)
class Conditional(Code):
    test: Code
    if_true: Code
    if_false: Code

    @property
    def binding(self) -> int:
        return 0

    def parts(self) -> Iterable[Part]:
        first, test, second = (_enclosed(x, 1) for x in (self.if_true, self.test, self.if_false))
        return *first, " if ", *test, " else ", *second


def _enclosed(code: Code, least: int = _ATOM) -> tuple[Part, ...]:
    return (code,) if code.binding >= least else ("(", code, ")")


def separated(items: Iterable[Part], separator: str = ", ") -> Iterator[Part]:
    for at, item in enumerate(items):
        yield from (separator, item) if at else (item,)


def as_code(value: Any) -> Code:
    """For a Python value, in which any part may be Code already."""
    if isinstance(value, Code):
        return value
    if isinstance(value, dict):
        return Items(tuple(Colons((as_code(k), as_code(v))) for k, v in value.items()), "{}")
    if isinstance(value, (tuple, list)):
        return Items(tuple(map(as_code, value)), "[]" if isinstance(value, list) else "()")
    if isinstance(value, slice):
        return call("slice", value.start, value.stop, value.step)
    if isinstance(value, float) and not math.isfinite(value):
        return call("float", str(value))
    if isinstance(value, (int, float)) and (
        value < 0 or (not value and math.copysign(1, value) < 0)
    ):
        return Prefixed("-", as_code(-value))
    return Literal("..." if value is ... else ascii(value))


def number_type(value: Any) -> type | None:
    """None unless `value` is a Python number, or the code for one."""
    if isinstance(value, Code):
        return value.number
    return float if isinstance(value, float) else int if isinstance(value, int) else None


def dotted(path: str) -> Code:
    """For a name that the emitter itself spells, such as "torch.linalg.vector_norm"."""
    head, dot, last = path.rpartition(".")
    return Attribute(dotted(head), last) if dot else Name(path)


def call(function: str | Code, /, *args: Any, **kwargs: Any) -> FunctionCall:
    function = dotted(function) if isinstance(function, str) else function
    return FunctionCall(function, tuple(map(as_code, args))).with_keywords(**kwargs)


def method(x: Any, name: str, /, *args: Any, **kwargs: Any) -> FunctionCall:
    return call(Attribute(as_code(x), name), *args, **kwargs)


def operation(left: Any, sign: str, right: Any) -> Operation:
    return Operation(as_code(left), sign, as_code(right))


def subscript(x: Code, key: Any) -> Subscript:
    def part(item: Any) -> Code:
        if not isinstance(item, slice):
            return as_code(item)
        ends = [item.start, item.stop, *[item.step] * (item.step not in (None, 1))]
        return Colons(tuple(None if end is None else as_code(end) for end in ends))

    parts = key if isinstance(key, tuple) else (key,)
    # A lone sequence keeps its comma, or it could be taken for the whole key.
    if len(parts) == 1 and not isinstance(parts[0], (tuple, list)):
        return Subscript(x, part(parts[0]))
    return Subscript(x, Items(tuple(map(part, parts)), "" if parts else "()"))


def bare(items: Iterable[Code]) -> Code:
    """`a, b` for several, and `a` for one."""
    first, *others = items
    return Items((first, *others)) if others else first
