"""Which of a model's graphs the written code runs after `train()`, and which after `eval()`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from tensorcompat.porting.blueprint import Blueprint
from tensorcompat.porting.emitting.rewriting import rewritten
from tensorcompat.porting.graph import Graph, Node, Ref
from tensorcompat.porting.vocabulary import arguments_of, is_random


def graphs_by_mode(blueprint: Blueprint) -> tuple[dict[str, Graph], dict[str, str]]:
    """The code's graphs, and its mode for each of the source's.

    A source without modes, such as an .nnp, counts as training if its layers behave so.
    """
    graphs = blueprint.graphs
    if len(blueprint.distinct_graphs()) == 2:
        return dict(graphs), {mode: mode for mode in graphs}
    graph = next(iter(graphs.values()))
    norms = [arguments_of(node)["training"] for node in graph.nodes if node.op == "batch_norm"]
    drops = any(is_random(node) and node.op not in ("uniform", "normal") for node in graph.nodes)
    mode = "train" if (all(norms) if norms else drops) else "eval"
    return {mode: graph}, dict.fromkeys(graphs, mode)


def without_dropout(graph: Graph) -> Graph:
    """What the code for a train graph computes once `self.training` is False."""

    def rule(node: Node, _: Sequence[Node]) -> Node | Ref:
        if node.op == "dropout":
            return cast(Ref, node.args[0])
        if node.op == "scaled_dot_product_attention":
            query, *rest = {**arguments_of(node), "dropout_p": 0.0}.items()
            return replace(node, args=(query[1],), kwargs=dict(rest))
        if node.op in ("gru", "lstm"):
            return replace(node, kwargs={**node.kwargs, "training": False})
        return node

    return rewritten(graph, rule)
