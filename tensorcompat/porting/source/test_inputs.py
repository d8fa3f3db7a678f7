"""Fresh inputs, made from the example. Model files name these recipes, so they must not change."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.ir.builtins import arguments_of, facts_of
from tensorcompat.ir.graph import Graph, Ref
from tensorcompat.porting.source.seeded_random import stream

RECIPES = ("tiled", "padded", "shuffled", "blended", "uniform")
# The inputs that get these are taken for measurements, not for indices or masks.
CONTINUOUS = ("blended", "uniform")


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
    origins: list[set[int]] = []
    found: set[int] = set()
    for node in graph.nodes:
        first = node.args[0] if node.args else None
        parts = first if isinstance(first, (tuple, list)) else [first]
        reached = {at for part in parts if isinstance(part, Ref) for at in origins[part.node]}
        if node.op == "astype" and arguments_of(node)["dtype"].startswith("int"):
            found |= reached
        origins.append(
            {node.args[0]} if node.op == "input" else reached if facts_of(node.op).moves else set()
        )
    return found
