"""Makes a graph's blocks, from the module calls and recompute regions that each node lies in.

A region may start inside one module and end inside another, as nnabla's do. It then stays whole,
since it decides what the backward pass keeps, and each of those calls becomes two blocks.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tensorcompat.ir.graph import MODULE, RECOMPUTE, Graph, Node, Ref, map_refs

# Of the calls further in than this, only the innermost gets a block.
DEEPEST = 100


@dataclass(frozen=True, eq=False)
class ModuleScope:
    """One call of a module of the source. Another call of that module is another object."""

    path: str
    class_name: str = ""


Calls = tuple[ModuleScope, ...]


@dataclass(frozen=True, eq=False)
class RecomputeScope:
    # The calls that were running when it began.
    callers: Calls


class Scope(NamedTuple):
    """What a node lies in, outermost first."""

    calls: Calls = ()
    regions: tuple[RecomputeScope, ...] = ()


def calls_to(path: str, running: Calls) -> Calls:
    """For a source that tells only paths: "a.b" and "a/b" lie in "a". Running calls go on."""
    ends = itertools.islice(re.finditer(r"(?<=[^./])[./](?=.)", path), DEEPEST - 1)
    paths = [*(path[: end.start()] for end in ends), path] if path else []
    kept = _shared(paths, [call.path for call in running])
    return (*running[:kept], *map(ModuleScope, paths[kept:]))


def nested(flat: Graph, scopes: Sequence[Scope]) -> Graph:
    """`flat` has no blocks, and each of its nodes has a scope."""
    nodes: list[Node] = []
    moved: dict[int, Ref] = {}
    around: Sequence[ModuleScope | RecomputeScope] = ()
    starts: list[int] = []

    def close_blocks(depth: int) -> None:
        for holder in reversed(around[depth:]):
            blocks = (range(starts.pop(), len(nodes)),)
            if isinstance(holder, RecomputeScope):
                nodes.append(Node(RECOMPUTE, blocks=blocks))
            else:
                nodes.append(Node(MODULE, (holder.path, holder.class_name), blocks=blocks))

    def move(tree: Any) -> Any:
        # A damaged file's node may read a later one, which the check of its limits then reports.
        return map_refs(lambda ref: moved.get(ref.node, Ref(-1)), tree)

    for index, (node, holders) in enumerate(zip(flat.nodes, _holders(scopes), strict=True)):
        close_blocks(_shared(around, holders))
        around = holders
        starts += [len(nodes)] * (len(holders) - len(starts))
        nodes.append(Node(node.op, move(node.args), move(node.kwargs)))
        moved[index] = Ref(len(nodes) - 1)
    close_blocks(0)
    return replace(flat, nodes=nodes, outputs=move(flat.outputs), updates=move(flat.updates))


def _holders(scopes: Sequence[Scope]) -> Iterator[list[ModuleScope | RecomputeScope]]:
    """For each node, its calls and regions in one list, outermost first."""
    first: dict[RecomputeScope, int] = {}
    last: dict[RecomputeScope, int] = {}
    for index, scope in enumerate(scopes):
        for region in scope.regions:
            first.setdefault(region, index)
            last[region] = index
    depths = {region: _depth(region, scopes, first[region], last[region]) for region in first}
    for calls, regions in scopes:
        holders: list[ModuleScope | RecomputeScope] = [*calls[:-1][: DEEPEST - 1], *calls[-1:]]
        depth = 0
        for count, region in enumerate(regions):
            depth = max(depth, depths[region])
            holders.insert(depth + count, region)
        yield holders


def _depth(region: RecomputeScope, scopes: Sequence[Scope], first: int, last: int) -> int:
    """How many calls hold it: those that cover it, and began before it or go on after it."""
    calls = scopes[first].calls[: DEEPEST - 1]
    after = scopes[last + 1].calls if last + 1 < len(scopes) else ()
    covering = min(_shared(calls, scope.calls) for scope in scopes[first : last + 1])
    return min(covering, max(_shared(calls, region.callers), _shared(calls, after)))


def _shared(one: Sequence[object], other: Sequence[object]) -> int:
    """The length of their common start."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
