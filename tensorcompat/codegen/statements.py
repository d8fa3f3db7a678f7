"""The statements of the syntax tree. An expression may stand for one too."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tensorcompat.codegen.syntax import Code, Literal, Part, Syntax, separated

Statement = Syntax


@dataclass(frozen=True)
class Assign(Syntax):
    target: Code
    value: Code

    def parts(self) -> Iterable[Part]:
        return self.target, " = ", self.value


@dataclass(frozen=True)
class Return(Syntax):
    value: Code

    def parts(self) -> Iterable[Part]:
        return "return ", self.value


@dataclass(frozen=True)
class Raise(Syntax):
    error: Code

    def parts(self) -> Iterable[Part]:
        return "raise ", self.error


@dataclass(frozen=True)
class Comment(Syntax):
    """One line. Without words it is an empty one."""

    words: str

    def parts(self) -> Iterable[Part]:
        return (self.words and f"# {self.words}",)


BLANK = Comment("")


@dataclass(frozen=True)
class Indented(Syntax):
    statements: Sequence[Statement]

    def parts(self) -> Iterable[Part]:
        return separated(self.statements, "\n")

    @property
    def text(self) -> str:
        return textwrap.indent("\n".join(x.text for x in self.statements), "    ")


@dataclass(frozen=True)
class If(Syntax):
    test: Code
    body: list[Statement]

    def parts(self) -> Iterable[Part]:
        return "if ", self.test, ":\n", Indented(self.body)


@dataclass(frozen=True)
class Def(Syntax):
    name: str
    parameters: list[Code]
    body: list[Statement]

    def parts(self) -> Iterable[Part]:
        return f"def {self.name}(", *separated(self.parameters), "):\n", Indented(self.body)


def docstring(words: str) -> Statement:
    """For the emitter's own words, never a model's."""
    return Literal(f'"""{words}"""')
