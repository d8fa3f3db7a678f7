"""Keeps a port's results apart from its weights, its constants, its inputs and each other.

A graph leaves out the source's copies, and the caller may write into a result: `loss += penalty`.
For that, the elements of one result must lie apart too.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from tensorcompat.ir.builtins import facts_of
from tensorcompat.ir.graph import GIVEN, Graph, Node, Ref, map_refs


def with_outputs_of_their_own(graph: Graph, copying: Collection[str] = ()) -> Graph:
    """`copying` names the ops that are known to give new tensors where the graph will run."""
    nodes = list(graph.nodes)
    taken = {index for index, node in enumerate(nodes) if node.op in GIVEN}

    def own(output: Ref) -> Ref:
        if nodes[output.node].is_size:
            return output
        holders = _holders(nodes, output.node, copying)
        ops = {nodes[index].op for index in holders}.difference(copying)
        if taken.isdisjoint(holders) and not any(map(_may_overlap, ops)):
            taken.update(holders)
            return output
        # A product with True keeps any dtype.
        nodes.append(Node("mul", (output, True)))
        return Ref(len(nodes) - 1)

    return replace(graph, outputs=map_refs(own, graph.outputs), nodes=nodes)


def _may_overlap(op: str) -> bool:
    """A view of any size that is asked for, as from `broadcast_to`, may hold an element twice."""
    facts = facts_of(op)
    return facts.aliases != "none" and facts.moves == "picks" and bool(facts.sized_by)


def _holders(nodes: Sequence[Node], start: int, copying: Collection[str]) -> set[int]:
    """The nodes whose memory the result of `start` may lie in."""

    def aliases(index: int) -> str:
        return "none" if nodes[index].op in copying else facts_of(nodes[index].op).aliases

    found, pending = set(), [start]
    while pending:
        if (index := pending.pop()) in found:
            continue
        found.add(index)
        reads = nodes[index].reads()
        # The results of one call, such as an RNN's, are apart unless that call is a view.
        if nodes[index].op == "item" and aliases(reads[0]) == "none":
            continue
        pending += {"none": [], "first": reads[:1], "any": reads}[aliases(index)]
    return found
