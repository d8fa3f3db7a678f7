"""Keeps a port's results apart from its weights, its constants, its inputs and each other.

A graph leaves out the source's copies, and the caller may write into a result: `loss += penalty`.
"""

from __future__ import annotations

from dataclasses import replace

from tensorcompat.porting.graph import GIVEN, Graph, Node, Ref, map_refs

# Each only picks or moves elements of its first argument, and may share that one's memory.
VIEWS = frozenset(
    ("reshape", "flatten", "squeeze", "unsqueeze", "permute", "transpose", "getitem", "item")
) | {"split", "chunk", "unbind", "broadcast_to", "tile", "flip", "stop_gradient"}
_SHARING = VIEWS | {"astype", "as_strided", "unfold", "pad", "dropout", "diagonal", "roll"}


def with_outputs_of_their_own(graph: Graph) -> Graph:
    nodes = list(graph.nodes)
    taken = {index for index, node in enumerate(nodes) if node.op in GIVEN}

    def own(output: Ref) -> Ref:
        holder = output.node
        while nodes[holder].op in _SHARING and nodes[holder].reads():
            # The results of one call, such as an RNN's, are apart unless that call is a view.
            first = nodes[holder].reads()[0]
            if nodes[holder].op == "item" and nodes[first].op not in _SHARING:
                break
            holder = first
        if holder not in taken or nodes[output.node].is_size:
            taken.add(holder)
            return output
        # A product with True keeps any dtype.
        nodes.append(Node("mul", (output, True)))
        return Ref(len(nodes) - 1)

    return replace(graph, outputs=map_refs(own, graph.outputs), nodes=nodes)
