"""Turns the manifest and the arrays of format 1 into those of format 2.

Format 1 has no blocks: a node is `[op, args, kwargs, module's path, numbers of its regions]`. It
names no classes, and cannot tell two calls of a module in a row from one call. Its trials hold the
source's results in float32, each with its noise in a last column.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tensorcompat.core.backend import Array
from tensorcompat.ir.nesting import DEEPEST, RecomputeScope, Scope, calls_to, nested
from tensorcompat.porting.model_file.limits import MOST_BLOCKS
from tensorcompat.porting.model_file.manifest import PREFIX, Json, graph_json, read_graph
from tensorcompat.porting.verify.tolerances import ELEMENT


def upgraded(manifest: Json, arrays: Mapping[str, Array]) -> tuple[Json, dict[str, Array]]:
    # Format 1's `interpolate` found its positions as its backend did, and NumPy's are exact.
    is_exact = manifest["origin"]["backend"] == "numpy"
    graphs = [_with_blocks(entry, arrays, is_exact) for entry in manifest["graphs"]]
    results = arrays[f"{PREFIX}results"]
    noise = iter(results[:, -1].tolist())
    trials = [_trial(entry, noise) for entry in manifest["trials"]]
    trials[0]["noise"] += [[ELEMENT, *pair] for pair in manifest["element_noise"]["dict"]]
    content = {
        "required": [],
        **manifest,
        "graphs": graphs,
        "trials": trials,
        "has_gradients": True,
    }
    return content, {**arrays, f"{PREFIX}results": results[:, :-1]}


def _trial(entry: Json, noise: Iterator[float]) -> Json:
    return {
        **entry,
        "special_indices": [],
        "perturbed_weights": False,
        "separate_draws": False,
        "agreement": None,
        "noise": [
            [kind, name, x] for (kind, name, _), x in zip(entry["results"], noise, strict=False)
        ],
        "nodes": [entry["nodes"], 0],
    }


def _with_blocks(entry: Json, arrays: Mapping[str, Array], is_exact: bool) -> Json:
    nodes: list[list[Any]] = [[op, args, kwargs, []] for op, args, kwargs, _, _ in entry["nodes"]]
    for node in nodes if is_exact else ():
        op, args, kwargs, _ = node
        # The mode is the fourth argument.
        if op == "interpolate" and kwargs.get("mode", [*args[3:], ""][0]).endswith("linear"):
            node[0] = "interpolate_exactly"
    flat = read_graph({**entry, "nodes": nodes}, arrays)
    return graph_json(nested(flat, list(_scopes(entry["nodes"]))))


def _scopes(nodes: Sequence[Any]) -> Iterator[Scope]:
    before, blocks = Scope(), 0
    regions: dict[int, RecomputeScope] = {}
    for index, (*_, path, numbers) in enumerate(nodes):
        if len(numbers) > DEEPEST:
            raise ValueError(f"node {index} lies in over {DEEPEST} regions")
        regions = {
            number: regions.get(number) or RecomputeScope(before.calls) for number in numbers
        }
        scope = Scope(calls_to(path, before.calls), tuple(regions.values()))
        # A short path can stand for many blocks, so they are counted before they are made.
        blocks += len({*scope.calls, *scope.regions} - {*before.calls, *before.regions})
        if blocks > MOST_BLOCKS:
            raise ValueError(f"it has over {MOST_BLOCKS:,} blocks")
        yield (before := scope)
