"""Keeps a port's results apart from its weights, its constants, its inputs and each other.

A graph leaves out the source's copies, and the caller may write into a result: `loss += penalty`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tensorcompat.ir.graph import GIVEN, Graph, Node, Ref, map_refs

# Each only picks or moves elements of its first argument, and may share that one's memory.
VIEWS = frozenset(
    ("reshape", "flatten", "squeeze", "unsqueeze", "permute", "transpose", "getitem", "item")
) | {"split", "chunk", "unbind", "broadcast_to", "tile", "flip", "stop_gradient"}
# These may give back their first argument, as a cast to its own dtype does.
_SHARING = VIEWS | {"astype", "as_strided", "unfold", "pad", "dropout", "diagonal", "roll"}
_SHARING |= {
    "ceil",
    "floor",
    "round",
    "sign",
    "cumsum",
    "interpolate",
    "interpolate_exactly",
    "sort",
    "topk",
    "overlap_add",
}
# These may give back any, as when it is the only one.
_SHARING_ANY = ("cat", "stack", "einsum", "setitem")


def with_outputs_of_their_own(graph: Graph) -> Graph:
    nodes = list(graph.nodes)
    taken = {index for index, node in enumerate(nodes) if node.op in GIVEN}

    def own(output: Ref) -> Ref:
        if nodes[output.node].is_size:
            return output
        if taken.isdisjoint(holders := _holders(nodes, output.node)):
            taken.update(holders)
            return output
        # A product with True keeps any dtype.
        nodes.append(Node("mul", (output, True)))
        return Ref(len(nodes) - 1)

    return replace(graph, outputs=map_refs(own, graph.outputs), nodes=nodes)


def _holders(nodes: Sequence[Node], start: int) -> set[int]:
    """The nodes whose memory the result of `start` may lie in."""
    found, pending = set(), [start]
    while pending:
        if (index := pending.pop()) in found:
            continue
        found.add(index)
        op, reads = nodes[index].op, nodes[index].reads()
        # The results of one call, such as an RNN's, are apart unless that call is a view.
        if op in _SHARING and not (op == "item" and nodes[reads[0]].op not in _SHARING):
            pending += reads[:1]
        elif op in _SHARING_ANY:
            pending += reads
    return found
