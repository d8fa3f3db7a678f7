"""A graph's rules on sizes: which sizes they let through, and adding to them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from tensorcompat.ir.builder import Builder
from tensorcompat.ir.builtins import FUNCTIONS
from tensorcompat.ir.graph import Graph, map_refs
from tensorcompat.ir.signature import Signature
from tensorcompat.porting.source.interface import Examples, Sizes

_FARTHEST = 64


def serves(graph: Graph, signature: Signature, sizes: Sizes) -> bool:
    """As far as the inputs' shapes tell. Nothing is run."""
    known: dict[int, Any] = {}
    for index, node in enumerate(graph.nodes):
        if node.op == "input":
            known[index] = signature.slots[node.args[0]].shape_at(sizes)
        elif (node.is_size or node.op == "require") and known.keys() >= set(node.reads()):
            args = map_refs(lambda ref: known[ref.node], node.args)
            try:
                known[index] = args[0][args[1]] if node.op == "size" else FUNCTIONS[node.op](*args)
            except (ArithmeticError, ValueError):
                return False
    return True


def other_sizes(graph: Graph, examples: Examples) -> Iterator[Sizes]:
    """For trials. First those at which the source has run, then the nearest that are served."""
    others = examples.others
    for turn in range(max(map(len, others.values()), default=1)):
        yield {name: sizes[min(turn, len(sizes) - 1)] for name, sizes in others.items()}
    # A source may ignore the length of a mask that hides nothing, where the graph needs it equal.
    first = {size: others[name][0] for name, size in reversed(examples.sizes.items())}
    yield {name: first[size] for name, size in examples.sizes.items()}
    chosen = examples.sizes_above_one
    for name, size in examples.sizes_above_one.items():
        near = (size + sign * gap for gap in range(1, _FARTHEST + 1) for sign in (1, -1))
        candidates = (n for n in (*others[name], *near) if 1 < n <= 8 * examples.sizes[name])
        served = (n for n in candidates if serves(graph, examples.signature, {**chosen, name: n}))
        if (found := next(served, None)) is None:
            return
        chosen[name] = found
    yield chosen


def with_least_sizes(graph: Graph, signature: Signature, least: Sizes) -> Graph:
    g = Builder(signature)
    for name, size in least.items():
        g.require(g.variable_size(name) >= size, f"{name} >= {size}")
    return g.finish_with(graph) if least else graph


def without_sizes_of_one(
    graph: Graph, signature: Signature, groups: Sequence[Collection[str]]
) -> Graph:
    """It refuses the inputs in which all sizes of a group are 1, unless all other sizes are too."""
    g = Builder(signature)
    for group in groups:
        others = [name for name in g.variable_sizes if name not in group]
        own, rest = (
            functools.reduce(operator.mul, map(g.variable_size, names))
            for names in (sorted(group), others)
        )
        rule = " or ".join(
            [*(f"{name} > 1" for name in sorted(group)), " == ".join([*others, "1"])]
        )
        g.require(g.call("size.or", own > 1, rest <= 1), rule)
    return g.finish_with(graph) if groups else graph
