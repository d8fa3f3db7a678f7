"""A frontend's translations, under its framework's own names."""

from __future__ import annotations

import traceback
from collections import UserDict
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from tensorcompat.core.backend import Function
from tensorcompat.ir.builder import UntranslatableError, Value

# A result is None if the source's own is of no use to a port.
Translation: TypeAlias = Callable[..., Value | Sequence[Value | None]]
F = TypeVar("F", bound=Function)


class TranslationTable(UserDict[str, Function]):
    """A translation takes a Writer and a call's arguments, adds nodes, and returns the results.

    It is added by assignment or with `register`. Its family is the file whose import adds it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.families: dict[str, str] = {}

    def __setitem__(self, name: str, translation: Function) -> None:
        if name in self:
            raise ValueError(f"{name} has two translations")
        super().__setitem__(name, translation)
        frames = (frame for frame, _ in traceback.walk_stack(None))
        importing = next(frame for frame in frames if frame.f_code.co_name == "<module>")
        self.families[name] = importing.f_globals["__name__"].rpartition(".")[2]

    def register(self, *names: str) -> Callable[[F], F]:
        def add(translation: F) -> F:
            self.update(dict.fromkeys(names, translation))
            return translation

        return add

    def require(self, name: str) -> Function:
        if name not in self:
            raise UntranslatableError("it has no translation")
        return self[name]

    def covered(self) -> dict[str, list[str]]:
        """The names, by family."""
        return {
            family: sorted(name for name in self if self.families[name] == family)
            for family in sorted(set(self.families.values()))
        }


def same_as(op: str) -> Translation:
    """The translation of a call whose arguments are those of `op`."""
    return lambda g, *args, **kwargs: g.call(op, *args, **kwargs)
