"""Fresh inputs and weights. Model files name these recipes, so they must not change."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.ir.builtins import arguments_of, facts_of
from tensorcompat.ir.graph import Graph, Ref
from tensorcompat.ir.program import Weight, first_names
from tensorcompat.porting.source.seeded_random import stream

RECIPES = ("tiled", "padded", "shuffled", "blended", "uniform")
# By op: its argument that holds indices.
INDEXED = {"embedding": "x", "embedding_bag": "x", "cross_entropy": "target", "nll_loss": "target"}
# A prime number of them, so that they line up with no axis.
_SHIFTS = 2 * stream((4099,), 6) - 1


def made(example: Array, recipe: str, shape: Sequence[int], seed: int) -> Array:
    """Its values lie in the example's range, unless that is a single float."""

    def shuffled(turn: int) -> Array:
        picks = stream(shape, 4, seed, turn).astype(np.float64) * example.size
        return np.asarray(example.ravel()[picks.astype(np.int64)])

    if recipe == "shuffled":
        return shuffled(0)
    if recipe == "blended":
        share = stream(shape, 4, seed, 2) / 4
        return np.asarray(shuffled(0) * (1 - share) + shuffled(1) * share, example.dtype)
    if recipe == "uniform":
        return np.asarray(0.1 + 0.9 * stream(shape, 4, seed, 0), example.dtype)
    tiled = example
    for axis, size in enumerate(shape):
        tiled = np.take(tiled, np.arange(size), axis, mode="wrap")
    tiled = np.array(tiled, order="C")
    if recipe == "padded":
        tiled[-1, ..., shape[-1] - shape[-1] // 3 :] = 0
    return tiled


def with_indices(array: Array, indices: Sequence[int]) -> Array:
    """They take up to half of the places, in the middle, since a model may cut either end off."""
    count, array = min(len(indices), (array.size + 1) // 2), array.copy()
    start = (array.size - count + 1) // 2 if array.size > count else 0
    array.flat[start : start + count] = indices[:count]
    return array


def perturbed(weights: Mapping[str, Weight], graph: Graph) -> dict[str, Array]:
    """Other trained weights and running statistics, by first name. None is 0, or changes sign."""
    norms = (node for node in graph.nodes if node.op in ("batch_norm", "running_statistics"))
    read = (graph.nodes[x.node] for norm in norms for x in norm.args[1:3] if isinstance(x, Ref))
    statistics = {weights[node.args[0]] for node in read if node.op == "weight"}
    found = {}
    for position, (name, weight) in enumerate(first_names(weights).items()):
        if weight.role == "trained" or weight in statistics:
            x = weight.array
            shifts = np.resize(np.roll(_SHIFTS, -97 * position), x.shape)
            moved = x * (1 + shifts / 8)
            if not x.all():
                fan_in = math.prod(x.shape[1:])
                start = (
                    shifts / np.float32(2 * math.sqrt(fan_in)) if fan_in > 1 else shifts / 8 + 0.25
                )
                moved = np.where(x == 0, start, moved)
            found[name] = np.asarray(moved, x.dtype)
    return found


def special_indices(
    examples: Sequence[Array], graph: Graph, weights: Mapping[str, Weight]
) -> tuple[tuple[int, ...], ...]:
    """For each input: the indices that an op which reads it may treat apart from the others."""
    origins = _origins(graph, casts=True)
    found: list[list[int]] = [[] for _ in examples]
    rows = [math.inf] * len(examples)
    for node in (node for node in graph.nodes if node.op in INDEXED):
        arguments = arguments_of(node)
        special, count = [arguments.get("ignore_index")], math.inf
        if "padding_idx" in arguments:
            if (table := graph.nodes[arguments["weight"].node]).op != "weight":
                continue
            array, padding = weights[table.args[0]].array, arguments["padding_idx"]
            count = len(array)
            # The graph may have lost the padding row, so the likely ones are tried too.
            blank = np.flatnonzero(~array.any(1))[:1].tolist()
            special = [padding % count if type(padding) is int else None, *blank, 0, count - 1]
        for at in origins[arguments[INDEXED[node.op]].node]:
            found[at] += [index for index in special if type(index) is int]
            rows[at] = min(rows[at], count)
    for at, example in enumerate(examples):
        holds_indices = found[at] and example.dtype.kind != "b" and not (example % 1).any()
        valid = (n for n in found[at] if rows[at] == math.inf or 0 <= n < rows[at])
        found[at] = list(dict.fromkeys(valid)) if holds_indices else []
    return tuple(map(tuple, found))


def recipes_for(examples: Sequence[Array], graph: Graph) -> tuple[str, ...]:
    """The boldest recipes that are likely to give valid inputs."""
    indices = _used_as_indices(graph)
    return tuple(_recipe(x, at in indices, at == 0) for at, x in enumerate(examples))


def _recipe(example: Array, is_index: bool, is_first: bool) -> str:
    distinct = np.unique(example)
    is_float = example.dtype.kind == "f" and not is_index
    if len(distinct) == 1 and distinct[0] == 1 and example.ndim > 1 and not is_first:
        return "padded"  # A mask that hides nothing would prove nothing.
    if len(distinct) == 0 or not np.isfinite(distinct).all():
        return "tiled"
    if len(distinct) == 1:
        return (
            "uniform" if is_float and (is_first or distinct[0] % 1 or not distinct[0]) else "tiled"
        )
    if is_float and (distinct % 1).any() and (len(distinct) > 2 or is_first):
        return "blended"
    return "shuffled" if len(distinct) > 2 or is_first else "tiled"


def _used_as_indices(graph: Graph) -> set[int]:
    """The inputs that reach a cast to integers unchanged. nnabla holds indices as floats."""
    origins = _origins(graph, casts=False)
    casts = (node for node in graph.nodes if node.op == "astype")
    return {
        at
        for node in casts
        if arguments_of(node)["dtype"].startswith("int")
        for at in origins[node.args[0].node]
    }


def _origins(graph: Graph, *, casts: bool) -> list[set[int]]:
    """For each node: the inputs whose elements it holds, unchanged or with `casts` converted."""
    origins: list[set[int]] = []
    for node in graph.nodes:
        first = node.args[0] if node.args else None
        parts = first if isinstance(first, (tuple, list)) else [first]
        reached = {at for part in parts if isinstance(part, Ref) for at in origins[part.node]}
        moves = facts_of(node.op).moves or (casts and node.op == "astype")
        origins.append({node.args[0]} if node.op == "input" else reached if moves else set())
    return origins
