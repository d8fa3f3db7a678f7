"""What a translation is given, and the table of them all.

A translation takes a Writer, the function's inputs, and its arguments under nnabla's names. It
returns a value for each output. Sizes and arguments may be symbolic, and comparing those limits the
sizes that the port serves. To choose between two forms that are both right, ask `always_equal`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, TypeVar

from tensorcompat.extend import Function, Shape
from tensorcompat.porting import frontend
from tensorcompat.porting.frontend import (
    TranslationTable,
    UnknownSizeError,
    UntranslatableError,
    Value,
)

Decorated = TypeVar("Decorated", bound=Function)


class Kind(Enum):
    """How a translation wants an input. nnabla itself holds them all as floats."""

    FLOAT = auto()
    # In whichever dtype it has, for a function that only moves elements.
    ANY = auto()
    # The others have no gradient.
    FIXED = auto()
    INDEX = auto()
    MASK = auto()

    @property
    def has_gradient(self) -> bool:
        return self in (Kind.FLOAT, Kind.ANY)


class Operand(frontend.Operand):
    """A value, with what is known of the Variable that it stands for."""

    def __init__(
        self,
        value: Value,
        dtype: str = "float32",
        shape: Shape = (),
        *,
        is_tracked: bool = False,
        weight: str | None = None,
    ) -> None:
        super().__init__(value, dtype, shape)
        # Whether a gradient could reach it in the port.
        self.is_tracked = is_tracked
        # Its name, if it is a weight itself.
        self.weight = weight


class Writer(frontend.Writer):
    def __init__(self, *sizes: Any) -> None:
        super().__init__(*sizes)
        self.buffers: set[str] = set()
        self.updates: dict[str, Value] = {}

    def keep_as_buffer(self, *operands: Operand) -> None:
        self.buffers.update(x.weight for x in operands if x.weight is not None)

    def assign(self, target: Operand, value: Value) -> None:
        """A write to anything but a weight is forgotten with the call."""
        self.keep_as_buffer(target)
        if target.weight is not None:
            self.updates[target.weight] = value


# How a translation may refuse a call.
FAILURES = (
    UntranslatableError,
    UnknownSizeError,
    LookupError,
    TypeError,
    ValueError,
    ArithmeticError,
)
DTYPES = {Kind.FLOAT: "float32", Kind.FIXED: "float32", Kind.INDEX: "int64", Kind.MASK: "bool"}
TRANSLATIONS = TranslationTable()
_KINDS: dict[str, Sequence[Kind]] = {}


def translates(
    *names: str, takes: Sequence[Kind] = (Kind.FLOAT,)
) -> Callable[[Decorated], Decorated]:
    """The last of `takes` stands for all further inputs."""
    _KINDS.update(dict.fromkeys(names, takes))
    return TRANSLATIONS.register(*names)


def kind_of(name: str, position: int) -> Kind:
    """How the translation of `name` wants this input."""
    return _KINDS[name][min(position, len(_KINDS[name]) - 1)]
