"""Makes a failing program smaller, by taking out steps and nodes and by shortening axes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tensorcompat.core import trees
from tensorcompat_conformance.programs.program import Node, Program, walk


def shrink(program: Program, fails: Callable[[Program], bool], spent: Callable[[], bool]) -> None:
    """Calls `fails` on ever smaller programs, of which some are invalid."""
    while not spent():
        for smaller in _smaller(program):
            if spent():
                return
            if fails(smaller := smaller.without_unused_leaves()):
                program = smaller
                break
        else:
            return


def _smaller(program: Program) -> Iterator[Program]:
    if program.steps > 1:
        yield replace(program, steps=1)
    for count in range(1, len(program.nodes)):
        yield replace(program, nodes=program.nodes[:count])
    for node in reversed(list(walk(program.nodes))):
        for name in dict.fromkeys(node.operands[:2]):
            yield replace(program, nodes=_replaced(program.nodes, node, (), name))
        if node.body:
            nodes = _replaced(program.nodes, node, node.body, node.body[-1].name)
            yield replace(program, nodes=nodes)
    for size in sorted({size for leaf in program.leaves for size in leaf.shape}, reverse=True):
        for shorter in sorted({2, size // 8, size // 2, size * 3 // 4}):
            if 2 <= shorter < size:
                yield _resized(program, size, shorter)


def _replaced(nodes: Sequence[Node], old: Node, new: Sequence[Node], name: str) -> list[Node]:
    """With `new` in the place of `old`, whose users get the value `name`."""

    def within(nodes: Sequence[Node]) -> Iterator[Node]:
        for node in nodes:
            yield from new if node is old else [replace(node, body=[*within(node.body)])]

    return _edited([*within(nodes)], lambda x: name if x == old.name else x)


def _resized(program: Program, old: int, new: int) -> Program:
    def resize(value: Any) -> Any:
        return new if type(value) is int and value == old else value

    leaves = [
        replace(x, shape=tuple(map(resize, x.shape)), scale=resize(x.scale)) for x in program.leaves
    ]
    return replace(program, leaves=leaves, nodes=_edited(program.nodes, resize))


def _edited(nodes: Sequence[Node], edit: Callable[[Any], Any]) -> list[Node]:
    return [
        replace(
            node,
            args=trees.map_leaves(edit, node.args),
            kwargs=trees.map_leaves(edit, node.kwargs),
            body=_edited(node.body, edit),
        )
        for node in nodes
    ]
