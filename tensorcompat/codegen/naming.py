"""Makes Python names from those in a model, which may hold anything."""

from __future__ import annotations

import builtins
import itertools
import keyword
import re
import unicodedata
from collections.abc import Iterable

# Python's own names, those that any written file uses, and those that look like digits.
RESERVED = frozenset([*dir(builtins), "self", "math", "sizes", "I", "O", "l"])


def identifier(text: str, fallback: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")[:60]
    name = f"{fallback}{name}" if not name or name[0].isdigit() else name
    return f"{name}_" if keyword.iskeyword(name) else name


def class_name(text: str) -> str:
    words = identifier(text.replace("<lambda>", ""), "Net").split("_")
    return "".join(word[:1].upper() + word[1:] for word in words)


class Namespace:
    """Hands out each name once."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)

    def claim(self, name: str) -> str:
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        found = next(n for n in itertools.chain([name], numbered) if n not in self._taken)
        self._taken.add(found)
        return found

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def copy(self) -> Namespace:
        return Namespace(self._taken)
