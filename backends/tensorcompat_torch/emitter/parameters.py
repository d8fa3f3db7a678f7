"""The parameters of the written `forward`, and the checks that make it refuse what a port does."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tensorcompat.codegen.naming import Namespace, identifier
from tensorcompat.codegen.syntax import Code, call, literal
from tensorcompat.extend import trees
from tensorcompat.porting.emitter import Ref, Signature, map_refs, refs
from tensorcompat_torch.emitter.expressions import dtype_code, expression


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
            for slot, path in _paths(Code(name), tree)
        }
        # For each slot, the variable that holds its tensor once that is checked.
        self.inputs = [
            path if path.text.isidentifier() else Code(names.claim(identifier(path.text, "input")))
            for _, path in sorted(self._paths.items())
        ]

    def declaration(self) -> str:
        parts: list[str] = []
        follows_default = False
        for at, (name, tree) in enumerate(self.signature.structure.items()):
            if at == self.signature.by_position:
                parts, follows_default = [*parts, "*"], False
            if not refs(tree) and name not in self.signature.required:
                parts.append(f"{name}={literal(tree)}")
                follows_default = at < self.signature.by_position
            else:
                # Python wants a default here. The checks refuse it.
                parts.append(f"{name}=..." if follows_default else name)
        return ", ".join(parts)

    def checks(self) -> Iterator[str]:
        for name, own in self._names.items():
            if not isinstance(tree := self._source.structure[name], Ref):
                yield call("check_fixed", Code(own), name, map_refs(lambda _: ..., tree)).text
        yield "sizes = {}"
        for at, slot in enumerate(self._source.slots):
            wanted = slot.name, dtype_code(slot.dtype), slot.shape, Code("sizes")
            yield f"{self.inputs[at].text} = {call('checked_input', self._paths[at], *wanted).text}"
        for size, least in self._source.minimum.items():
            yield f"if sizes[{literal(size)}] < {literal(least)}:"
            yield f"    raise {call('ValueError', f'{size} must be at least {least}').text}"


def _paths(code: Code, tree: Any) -> Iterator[tuple[int, Code]]:
    """The slot of each tensor in one argument, and the code that reads it."""
    if isinstance(tree, Ref):
        yield tree.node, code
    elif trees.leaves(tree) != [tree]:
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _paths(expression("item", {"results": code, "position": key}), branch)
