"""Forgiving look-up of the names that people type."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from tensorcompat.errors import ArgumentError

_ALIASES = {"pytorch": "torch"}


def _bare(name: str) -> str:
    return "".join(character for character in name.lower() if character.isalnum())


def resolve(typed: Iterable[str], known: Iterable[str], kind: str) -> list[str]:
    """The known names that `typed` mean, whatever their case and punctuation, each once."""
    by_bare_name = {_bare(name): name for name in known}
    found = []
    for name in typed:
        bare = _bare(name.rpartition(".")[2])
        bare = _ALIASES.get(bare, bare)
        if bare not in by_bare_name:
            close = [by_bare_name[match] for match in difflib.get_close_matches(bare, by_bare_name)]
            hint = f"did you mean {' or '.join(close)}?" if close else None
            raise ArgumentError(
                f"there is no {kind} {name!r}; "
                + (hint or f"the {kind}s are {', '.join(sorted(by_bare_name.values()))}")
            )
        found.append(by_bare_name[bare])
    return list(dict.fromkeys(found))
