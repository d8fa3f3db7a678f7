"""Finds the node at which two runs of a graph part."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.program import Weight, to_first_names
from tensorcompat.ir.signature import Signature
from tensorcompat.porting.verify.nodes import describe
from tensorcompat.porting.verify.projections import PROJECTIONS
from tensorcompat.porting.verify.results import Results
from tensorcompat.porting.verify.run_once import GRADIENT, INPUT_GRADIENT, NODE
from tensorcompat.porting.verify.tolerances import Comparison, sketch_error


def divergence(place: str, error: float, *, backward: bool = False) -> str:
    start = "the values agree; in the backward pass " if backward else ""
    return f"{start}the first node that diverges is {place}, by {error:.1e} of its scale"


def describe_node(graph: Graph, index: int) -> str:
    return describe(graph.nodes[index].op, graph.places()[index].module, index)


def node_table(graph: Graph, results: Results, kind: str) -> Array:
    """A row for each computed node, which is zero where `results` have no sketch of this kind."""
    table = np.zeros((len(computed := graph.computed()), 1 + PROJECTIONS), np.float32)
    for row, index in enumerate(computed):
        if sketch := results.sketches.get((kind, str(index))):
            table[row] = sketch.values
    return table


def differing_nodes(
    graph: Graph, table: Array, results: Results, kind: str, tolerance: float
) -> dict[int, float]:
    """The error of each node at which `results` differ from an earlier `node_table`."""
    errors = {}
    if len(table) == len(computed := graph.computed()):
        # What is zero but for rounding differs from one run to the next.
        least = 1e-12 * float(np.median(table[:, 0])) if len(table) else 0.0
        for index, row in zip(computed, table, strict=True):
            sketch = results.sketches.get((kind, str(index)))
            if sketch and max(row[0], sketch.magnitude) > least:
                errors[index] = sketch_error(sketch.values, row)
    return {index: error for index, error in errors.items() if error > tolerance}


def first_divergence(
    graph: Graph,
    signature: Signature,
    weights: Mapping[str, Weight],
    comparisons: Sequence[Comparison],
    wrong_gradients: Mapping[int, float] = {},
) -> list[str]:
    """As far as the comparisons tell. `wrong_gradients` has the errors of those at some nodes."""
    failed = [comparison for comparison in comparisons if not comparison.ok]
    if nodes := [(int(c.name), c.error) for c in failed if c.kind == NODE]:
        index, error = min(nodes)
        return [divergence(describe_node(graph, index), error)]
    if any(comparison.is_value for comparison in failed) or not failed:
        return []
    leaves = _wrong_leaves(graph, signature, weights, failed)
    return _backward_divergence(graph, {**wrong_gradients, **leaves})


def _wrong_leaves(
    graph: Graph, signature: Signature, weights: Mapping[str, Weight], failed: Sequence[Comparison]
) -> dict[int, float]:
    """The error of each `weight` and `input` node whose gradient is wrong."""
    errors, first = {(c.kind, c.name): c.error for c in failed}, to_first_names(weights)
    keys = {
        index: (GRADIENT, first[node.args[0]])
        if node.op == "weight"
        else (INPUT_GRADIENT, signature.slots[node.args[0]].name)
        for index, node in enumerate(graph.nodes)
        if node.op in ("weight", "input")
    }
    return {index: errors[key] for index, key in keys.items() if key in errors}


def _backward_divergence(graph: Graph, wrong: Mapping[int, float]) -> list[str]:
    """`wrong` has the nodes at which a wrong gradient arrives.

    The one that sent it first reads such a node, and gets a right gradient itself.
    """
    readers: dict[int, list[int]] = {}
    for index in (at for at in graph.computed() if graph.nodes[at].op != "running_statistics"):
        for read in set(graph.nodes[index].reads()) & wrong.keys():
            readers.setdefault(read, []).append(index)
    roots = [read for read, own in readers.items() if wrong.keys().isdisjoint(own)]
    if not roots:
        return []
    root = max(roots, key=lambda read: readers[read][0])
    # Several readers add to one gradient, and it does not tell them apart.
    places = " or ".join(describe_node(graph, index) for index in readers[root][:4])
    return [divergence(places, wrong[root], backward=True)]
