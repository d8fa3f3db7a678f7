"""Which of a model's graphs the written code runs after `train()`, and which after `eval()`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tensorcompat.porting.graph import Graph, Ref, map_refs
from tensorcompat.porting.hosted import Blueprint
from tensorcompat.porting.vocabulary import arguments_of, is_random


def graphs_by_mode(blueprint: Blueprint) -> tuple[dict[str, Graph], dict[str, str]]:
    """The code's graphs, and its mode for each of the source's.

    A source without modes, such as an .nnp, counts as training if its layers behave so.
    """
    graphs = blueprint.graphs
    if len({id(graph) for graph in graphs.values()}) == 2:
        return dict(graphs), {mode: mode for mode in graphs}
    graph = next(iter(graphs.values()))
    norms = [arguments_of(node)["training"] for node in graph.nodes if node.op == "batch_norm"]
    drops = any(is_random(node) and node.op not in ("uniform", "normal") for node in graph.nodes)
    mode = "train" if (all(norms) if norms else drops) else "eval"
    return {mode: graph}, dict.fromkeys(graphs, mode)


def without_dropout(graph: Graph) -> Graph:
    """What the code for a train graph computes once `self.training` is False."""
    passed: dict[int, Ref] = {}

    def skipping(tree: Any) -> Any:
        return map_refs(lambda ref: passed.get(ref.node, ref), tree)

    nodes = []
    for index, node in enumerate(graph.nodes):
        node = replace(node, args=skipping(node.args), kwargs=skipping(node.kwargs))
        if node.op == "dropout":
            passed[index] = node.args[0]
        elif node.op == "scaled_dot_product_attention":
            query, *rest = {**arguments_of(node), "dropout_p": 0.0}.items()
            node = replace(node, args=(query[1],), kwargs=dict(rest))
        elif node.op in ("gru", "lstm"):
            node = replace(node, kwargs={**node.kwargs, "training": False})
        nodes.append(node)
    updates = skipping(graph.updates)
    return replace(graph, nodes=nodes, outputs=skipping(graph.outputs), updates=updates).pruned()
