"""Forgiving look-up of the names that people type."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.plugins import all_plugins, backend_names, runs_on

_ALIASES = {
    "pytorch": "torch",
    "half": "float16",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "float64",
    "double": "float64",
    "long": "int64",
}


def _bare(name: str) -> str:
    return "".join(character for character in name.lower() if character.isalnum())


def resolve(typed: Iterable[str], known: Iterable[str], kind: str) -> list[str]:
    """The known names that `typed` mean, whatever their case and punctuation, each once."""
    by_bare_name = {_bare(name): name for name in known}
    found = []
    for name in (part for text in typed for part in text.strip(", ").split(",")):
        bare = _bare(name if _bare(name) in by_bare_name else name.rpartition(".")[2])
        bare = bare if bare in by_bare_name else _ALIASES.get(bare, bare)
        if bare not in by_bare_name:
            close = [by_bare_name[match] for match in difflib.get_close_matches(bare, by_bare_name)]
            hint = f"the {kind}s are {', '.join(sorted(by_bare_name.values()))}"
            if close:
                hint = f"did you mean {' or '.join(close)}?"
            elif kind == "op":
                hint = "`tensorcompat ops` lists them"
            raise ArgumentError(f"there is no {kind} {name!r}; {hint}")
        found.append(by_bare_name[bare])
    return list(dict.fromkeys(found))


def backends(typed: Iterable[str], pythons: Iterable[str]) -> list[str]:
    """`pythons` are the names in `--python`, whose interpreters may have plugins of their own."""
    others = [name for name in pythons if runs_on(name) == name]
    return resolve(typed, [*backend_names(), *others], "backend")


def interpreters(assignments: Iterable[tuple[str, str]], chosen: Iterable[str]) -> dict[str, str]:
    """The paths of `--python` by backend. `chosen` are the backends that the call names besides.

    A name unknown here may be that interpreter's plugin. But a misspelt one would leave its backend
    to run elsewhere unnoticed, so one that is close to a known name has to be chosen too.
    """
    paths: dict[str, str] = {}
    known = [plugin.name for plugin in all_plugins()]
    plugins = [_bare(name) for text in chosen for name in text.split(",")]
    for name, path in assignments:
        try:
            name = resolve([name], known, "backend")[0]
        except ArgumentError:
            name = name.strip()
            is_close = difflib.get_close_matches(_bare(name), known, cutoff=0.8)
            if is_close and _bare(name) not in plugins:
                raise
        if paths.setdefault(name, path) != path:
            raise ArgumentError(f"--python names two interpreters for {name}")
    return paths
