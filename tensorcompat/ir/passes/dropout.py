"""Switches dropout off, to tell whether a model's modes differ in anything else."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from tensorcompat.ir.builtins import arguments_of
from tensorcompat.ir.graph import Graph, Node, Ref
from tensorcompat.ir.passes.rewriting import rewritten


def without_dropout(graph: Graph) -> Graph:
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
