"""Changes a graph node by node, before it is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tensorcompat.ir.builtins import arguments_of
from tensorcompat.ir.graph import Graph, Node, Ref, map_refs

# From a node and those before it: its replacement, or an earlier result that stands for it.
Rule = Callable[[Node, Sequence[Node]], Node | Ref]


def rewritten(graph: Graph, rule: Rule) -> Graph:
    passed: dict[int, Ref] = {}

    def skipping(tree: Any) -> Any:
        return map_refs(lambda ref: passed.get(ref.node, ref), tree)

    nodes: list[Node] = []
    for index, node in enumerate(graph.nodes):
        node = replace(node, args=skipping(node.args), kwargs=skipping(node.kwargs))
        if isinstance(found := rule(node, nodes), Ref):
            passed[index], found = found, node
        nodes.append(found)
    updates = skipping(graph.updates)
    return replace(graph, nodes=nodes, outputs=skipping(graph.outputs), updates=updates).pruned()


def spliced(
    graph: Graph, add: Callable[[int, Node, list[Node]], Any], start: Sequence[Node] = ()
) -> Graph:
    """Rebuilds a graph after the nodes `start`, keeping its blocks.

    `add(index, node, nodes)` appends any number of nodes for one of the graph's, whose Refs are
    renumbered already. It gives what stands for that node's result.
    """
    nodes = list(start)
    results: dict[int, Any] = {}
    starts: list[int] = []

    def moved(tree: Any) -> Any:
        return map_refs(lambda ref: results[ref.node], tree)

    for index, node in enumerate(graph.nodes):
        starts.append(len(nodes))
        if node.blocks:
            blocks = tuple(range(starts[block.start], starts[block.stop]) for block in node.blocks)
            nodes.append(replace(node, blocks=blocks))
        else:
            results[index] = add(index, Node(node.op, moved(node.args), moved(node.kwargs)), nodes)
    outputs, updates = moved((graph.outputs, graph.updates))
    return replace(graph, nodes=nodes, outputs=outputs, updates=updates).pruned()


def appended(node: Node, nodes: list[Node]) -> Ref:
    nodes.append(node)
    return Ref(len(nodes) - 1)


def with_permutes_joined(graph: Graph) -> Graph:
    """In a network with its channels last, each layer moves them back for the next to undo it."""
    places = graph.places()

    def rule(node: Node, earlier: Sequence[Node]) -> Node | Ref:
        if node.op != "permute" or (inner := earlier[node.args[0].node]).op != "permute":
            return node
        first, second = (arguments_of(step)["dims"] for step in (inner, node))
        is_apart = places[node.args[0].node].regions != places[len(earlier)].regions
        if is_apart or isinstance(first, int) or isinstance(second, int):
            return node
        order = tuple(first[axis] % len(first) for axis in second)
        x: Ref = inner.args[0]
        return x if order == tuple(range(len(order))) else Node("permute", (x, order))

    return rewritten(graph, rule)
