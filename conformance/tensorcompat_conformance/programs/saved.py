"""Failing programs as files. A file holds names and numbers, and nothing in it is executed."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tensorcompat.core import trees
from tensorcompat_conformance.programs.program import REGIONS, Leaf, Node, Program
from tensorcompat_conformance.programs.recipes import RECIPES
from tensorcompat_conformance.report.saved import (
    FORMAT,
    SavedCase,
    checked_field,
    checked_items,
    reading,
    require,
)
from tensorcompat_conformance.run.plan import PROGRAMS

ROUTES = ("backward", "vjp")
_FLOATS = ("float32", "float64")
_MOST_ELEMENTS = 10**6


@dataclass(frozen=True)
class ProgramReplay:
    program: Program
    backend: str
    route: str
    device: str | None
    timeout: float

    def saved(self) -> SavedCase:
        content = {"format": FORMAT, "op": PROGRAMS, **asdict(self)}
        content |= content.pop("program")
        fields = ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in content.items())
        return SavedCase(f"{PROGRAMS}-{self.backend}", f"{{\n{fields}\n}}\n")


def replay_of(content: dict[str, Any], path: Path) -> ProgramReplay:
    with reading(path):
        timeout = checked_field(content, "timeout", int, float)
        require(0 < timeout <= 10**9, "timeout", timeout)
        return ProgramReplay(
            program_of(content),
            checked_field(content, "backend", str),
            checked_field(content, "route", str, among=ROUTES),
            checked_field(content, "device", str, type(None)),
            timeout,
        )


def program_of(content: dict[str, Any]) -> Program:
    leaves = [_leaf(record) for record in checked_items(content, "leaves", dict)]
    return Program(
        dtype=checked_field(content, "dtype", str, among=_FLOATS),
        leaves=leaves,
        nodes=_nodes(checked_items(content, "nodes", dict), [leaf.name for leaf in leaves]),
        seed=checked_field(content, "seed", int, among=range(2**31)),
        steps=checked_field(content, "steps", int, among=(1, 2)),
        variant=checked_field(content, "variant", int, among=range(2**32)),
    )


def _name(record: dict[str, Any], prefixes: str) -> str:
    name: str = checked_field(record, "name", str)
    require(bool(re.fullmatch(f"[{prefixes}][0-9]{{1,3}}", name)), "name", name)
    return name


def _leaf(record: dict[str, Any]) -> Leaf:
    shape = checked_items(record, "shape", int, range(1, _MOST_ELEMENTS))
    require(math.prod(shape) <= _MOST_ELEMENTS, "shape", shape)
    dtype = checked_field(record, "dtype", str, among=(*_FLOATS, "int64", "bool"))
    return Leaf(
        _name(record, "wx"), tuple(shape), dtype, checked_field(record, "scale", int, float)
    )


def _nodes(records: Sequence[dict[str, Any]], known: list[str]) -> list[Node]:
    nodes: list[Node] = []
    for record in records:
        scope = [*known, *(node.name for node in nodes)]
        body = _nodes(checked_items(record, "body", dict), scope)
        node = Node(
            _name(record, "v"),
            checked_field(record, "op", str, among=REGIONS if body else RECIPES),
            checked_field(record, "args", list),
            checked_field(record, "kwargs", dict),
            checked_field(record, "item", int, type(None)),
            body,
        )
        require(all(name.isidentifier() for name in node.kwargs), "kwargs", list(node.kwargs))
        for name in node.operands or [""]:
            require(name in scope, "a tensor", name)
        for x in trees.leaves([node.args, node.kwargs]):
            require(not isinstance(x, (int, float)) or abs(x) < _MOST_ELEMENTS, "an argument", x)
        nodes.append(node)
    return nodes
