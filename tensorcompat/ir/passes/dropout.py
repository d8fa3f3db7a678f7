"""Switches dropout off, to tell whether a model's modes differ in anything else."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from tensorcompat.ir.builtins import arguments_of, facts_of
from tensorcompat.ir.graph import Graph, Node, Ref
from tensorcompat.ir.passes.rewriting import rewritten


def without_dropout(graph: Graph) -> Graph:
    def rule(node: Node, _: Sequence[Node]) -> Node | Ref:
        switches = facts_of(node.op).without_dropout
        if switches is None:
            return node
        if switches == "identity":
            return cast(Ref, node.args[0])
        rest = [*{**arguments_of(node), **switches}.items()][1:]
        return replace(node, args=node.args[:1], kwargs=dict(rest))

    return rewritten(graph, rule)
