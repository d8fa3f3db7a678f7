"""The parameters of the written `forward`, and the checks that make it refuse what a port does."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from tensorcompat.codegen.naming import Namespace, identifier
from tensorcompat.codegen.statements import Assign, If, Raise, Statement
from tensorcompat.codegen.syntax import (
    Code,
    Keyword,
    Literal,
    Name,
    as_code,
    call,
    operation,
    subscript,
)
from tensorcompat.core import trees
from tensorcompat.ir.graph import Ref, map_refs, refs
from tensorcompat.ir.signature import Signature

_SIZES = Name("sizes")


class Parameters:
    """Each is where the source has it. Those after one that the example left out go by name."""

    def __init__(self, signature: Signature, names: Namespace) -> None:
        self._source = signature
        leading = list(itertools.takewhile(signature.structure.__contains__, signature.positional))
        self._names = {
            name: names.claim(identifier(name, "input"))
            for name in dict.fromkeys([*leading, *signature.structure])
        }
        # How the code is called.
        self.signature = replace(
            signature,
            positional=tuple(self._names[name] for name in leading),
            structure={own: signature.structure[name] for name, own in self._names.items()},
            by_position=len(leading),
            required=tuple(self._names[name] for name in signature.required),
        )
        self._paths = {
            slot: path
            for name, tree in self.signature.structure.items()
            for slot, path in _paths((name,), tree)
        }
        # For each slot, the variable that holds its tensor once that is checked.
        self.inputs = [
            Name(
                names.claim(identifier("_".join(map(str, path)), "input")) if path[1:] else path[0]
            )
            for _, path in sorted(self._paths.items())
        ]

    def declaration(self) -> list[Code]:
        parts: list[Code] = []
        follows_default = False
        for at, (name, tree) in enumerate(self.signature.structure.items()):
            if at == self.signature.by_position:
                parts, follows_default = [*parts, Literal("*")], False
            if not refs(tree) and name not in self.signature.required:
                parts.append(Keyword(name, as_code(tree)))
                follows_default = at < self.signature.by_position
            else:
                # Python wants a default here. The checks refuse it.
                parts.append(Keyword(name, as_code(...)) if follows_default else Name(name))
        return parts

    def checks(self, dtype_code: Callable[[str], Code]) -> Iterator[Statement]:
        """They need the emitter's helper `checked_input(x, name, dtype, shape, sizes)`."""
        for name, own in self._names.items():
            if not isinstance(tree := self._source.structure[name], Ref):
                yield call("check_fixed", Name(own), name, map_refs(lambda _: ..., tree))
        yield Assign(_SIZES, as_code({}))
        for at, slot in enumerate(self._source.slots):
            parameter, *keys = self._paths[at]
            given: Code = Name(parameter)
            for key in keys:
                given = subscript(given, (key,))
            wanted = slot.name, dtype_code(slot.dtype), slot.shape, _SIZES
            yield Assign(self.inputs[at], call("checked_input", given, *wanted))
        for size, least in self._source.minimum.items():
            error = call("ValueError", f"{size} must be at least {least}")
            yield If(operation(subscript(_SIZES, size), "<", least), [Raise(error)])


def _paths(path: tuple[Any, ...], tree: Any) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """The slot of each tensor in one argument, and the keys that lead to it."""
    if isinstance(tree, Ref):
        yield tree.node, path
    elif trees.leaves(tree) != [tree]:
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _paths((*path, key), branch)
