"""The generators of each op's valid and invalid calls. The files in `cases` register them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tensorcompat.core.discovery import import_folder
from tensorcompat.core.dtypes import DTYPES, FLOATS, HALVES, INTEGERS
from tensorcompat_conformance.generate.draw import Arguments, Draw

Generator = Callable[[Draw], Arguments]

NUMERIC = (*FLOATS, *INTEGERS)


@dataclass
class Entry:
    valid: Generator
    dtypes: Sequence[str]
    invalid: list[Generator] = field(default_factory=list)
    # Of calls whose result is random.
    random: Generator | None = None


_entries: dict[str, Entry] = {}


def cases(ops: str, dtypes: Sequence[str] = DTYPES) -> Callable[[Generator], Generator]:
    """Registers the generator of valid calls for the ops named, with spaces between."""

    def register(generator: Generator) -> Generator:
        for op in ops.split():
            _entries[op] = Entry(generator, (*dtypes, *HALVES * ("float32" in dtypes)))
        return generator

    return register


def random_cases(ops: str) -> Callable[[Generator], Generator]:
    """Registers the generator of calls with a random result, which oracle/distributions reads."""

    def register(generator: Generator) -> Generator:
        for op in ops.split():
            _entries[op].random = generator
        return generator

    return register


def invalid(ops: str, *generators: Generator) -> None:
    """Registers calls that every backend must refuse with the same error."""
    for op in ops.split():
        _entries[op].invalid += generators


@functools.cache
def catalog() -> dict[str, Entry]:
    import_folder("tensorcompat_conformance.cases")
    return _entries
