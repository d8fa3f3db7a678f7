"""A model as JSON and named arrays, and back. docs/model-files.md describes the format."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from tensorcompat.core import trees
from tensorcompat.core.backend import Array
from tensorcompat.core.errors import UnsupportedError
from tensorcompat.ir.graph import Graph, Node, Ref
from tensorcompat.ir.program import Program, Weight, first_names, to_first_names
from tensorcompat.ir.signature import SETTINGS, Signature, Slot, named_tuple
from tensorcompat.porting.captured import Captured
from tensorcompat.porting.verify.projections import PROJECTIONS
from tensorcompat.porting.verify.results import Results, Sketch
from tensorcompat.porting.verify.trials import Agreement, Trial

# The arrays that are no weights have names that start with this.
PREFIX = "tensorcompat:"

T = TypeVar("T")
Json = dict[str, Any]


def taken_apart(model: Captured) -> tuple[Json, dict[str, Array]]:
    program, stored = model._program, to_first_names(model._weights)
    graphs = program.distinct_graphs()
    arrays = {name: weight.array for name, weight in first_names(model._weights).items()}
    arrays.update({f"{PREFIX}input:{at}": x for at, x in enumerate(model._examples.arrays)})
    for graph in graphs:
        arrays.update({f"{PREFIX}constant:{key}": x for key, x in graph.constants.items()})
    for name, x in model._trials[0].results.outputs.items():
        arrays[f"{PREFIX}output:{name}"] = x
    rows = [sketch.values for trial in model._trials for sketch in trial.expected.values()]
    arrays[f"{PREFIX}results"] = np.array(rows, np.float64)
    tables = [table for trial in model._trials for table in (trial.nodes, trial.node_gradients)]
    arrays[f"{PREFIX}nodes"] = np.concatenate(tables)
    signature = program.signature
    manifest = {
        "origin": model._origin,
        "mode": model._mode,
        "weights": [[name, stored[name], w.role] for name, w in model._weights.items()],
        "positional": signature.positional,
        "by_position": signature.by_position,
        "arguments": _encoded(signature.structure),
        "inputs": [[slot.name, slot.dtype, slot.shape] for slot in signature.slots],
        "required": signature.required,
        "minimum": signature.minimum,
        "graphs": [graph_json(graph) for graph in graphs],
        "modes": {mode: [*map(id, graphs)].index(id(g)) for mode, g in program.graphs.items()},
        "refusals": program.refusals,
        "has_gradients": all(trial.has_gradients for trial in model._trials),
        "trials": [_trial_json(trial) for trial in model._trials],
    }
    return manifest, arrays


def graph_json(graph: Graph) -> Json:
    return {
        "nodes": [*map(_node_json, graph.nodes)],
        "outputs": _encoded(graph.outputs),
        "updates": {name: ref.node for name, ref in graph.updates.items()},
        "notes": graph.notes,
    }


def _node_json(node: Node) -> list[Any]:
    kwargs = {key: _encoded(value) for key, value in node.kwargs.items()}
    return [node.op, _encoded(node.args), kwargs, [[b.start, b.stop] for b in node.blocks]]


def _trial_json(trial: Trial) -> Json:
    return {
        "mode": trial.mode,
        "sizes": trial.sizes,
        "recipes": trial.recipes,
        "special_indices": trial.special_indices,
        "perturbed_weights": trial.has_perturbed_weights,
        "separate_draws": trial.has_separate_draws,
        "agreement": _encoded(trial.agreement and tuple(trial.agreement)),
        "results": [[*key, expected.shape] for key, expected in trial.expected.items()],
        "noise": _encoded(tuple((*key, noise) for key, noise in trial.noise.items())),
        "nodes": [len(trial.nodes), len(trial.node_gradients)],
    }


def _encoded(value: Any) -> Any:
    if isinstance(value, Ref):
        return {"node": value.node}
    if isinstance(value, dict):
        kind = "record" if isinstance(value, trees.Record) else "dict"
        return {kind: [[_encoded(key), _encoded(item)] for key, item in value.items()]}
    if hasattr(value, "_fields"):
        return {"named": [list(value._fields), [*map(_encoded, value)]]}
    if isinstance(value, (tuple, list)):
        items = [*map(_encoded, value)]
        return items if isinstance(value, tuple) else {"list": items}
    if isinstance(value, slice):
        return {"slice": _encoded((value.start, value.stop, value.step))}
    value = value.item() if isinstance(value, np.generic) else value
    if value is not ... and not isinstance(value, SETTINGS):
        raise UnsupportedError(f"a model file's keys must be strings or numbers; got {value!r}")
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return {"ellipsis": []} if value is ... else value


def put_together(manifest: Json, arrays: Mapping[str, Array]) -> Captured:
    """Raises one of Python's own errors if the parts do not fit."""
    weights: dict[str, Weight] = {}
    for name, stored, role in manifest["weights"]:
        weights[_a(str, name)] = weights[stored] if stored != name else Weight(arrays[name], role)
    slots = tuple(
        Slot(_a(str, name), dtype, tuple(shape)) for name, dtype, shape in manifest["inputs"]
    )
    signature = Signature(
        _all(str, manifest["positional"]),
        _a(dict, _decoded(manifest["arguments"])),
        _a(int, manifest["by_position"]),
        slots,
        _table(int, manifest["minimum"]),
        required=_all(str, manifest["required"]),
    )
    graphs = [read_graph(entry, arrays) for entry in manifest["graphs"]]
    by_mode = {mode: graphs[at] for mode, at in _table(int, manifest["modes"]).items()}
    return Captured(
        Program(signature, by_mode, _table(str, manifest["refusals"])),
        weights,
        [arrays[f"{PREFIX}input:{at}"] for at in range(len(slots))],
        _trials(manifest["trials"], _a(bool, manifest["has_gradients"]), arrays),
        _a(str, manifest["mode"]),
        {key: _a(str, manifest["origin"][key]) for key in ("name", "backend")},
    )


def read_graph(entry: Json, arrays: Mapping[str, Array]) -> Graph:
    nodes = [
        Node(
            _a(str, op),
            _a(tuple, _decoded(args)),
            {key: _decoded(value) for key, value in kwargs.items()},
            tuple(range(_a(int, start), _a(int, stop)) for start, stop in blocks),
        )
        for op, args, kwargs, blocks in entry["nodes"]
    ]
    keys = [node.args[0] for node in nodes if node.op == "constant"]
    return Graph(
        nodes,
        _decoded(entry["outputs"]),
        {name: Ref(node) for name, node in _table(int, entry["updates"]).items()},
        {key: arrays[f"{PREFIX}constant:{key}"] for key in keys},
        list(_all(str, entry["notes"])),
    )


def _trials(entries: list[Json], has_gradients: bool, arrays: Mapping[str, Array]) -> list[Trial]:
    results, nodes = arrays[f"{PREFIX}results"], arrays[f"{PREFIX}nodes"]
    counts = sum(len(e["results"]) for e in entries), sum(sum(e["nodes"]) for e in entries)
    if [results.shape, nodes.shape] != [(count, 1 + PROJECTIONS) for count in counts]:
        raise ValueError("the projections do not match the trials")
    rows, trials = iter(results), []
    for entry in entries:
        sketches = {
            (_a(str, kind), _a(str, name)): Sketch(_all(int, shape), row)
            for (kind, name, shape), row in zip(entry["results"], rows, strict=False)
        }
        values, gradients, nodes = np.split(nodes, np.cumsum(_all(int, entry["nodes"])))
        trial = Trial(
            _a(str, entry["mode"]),
            _table(int, entry["sizes"]),
            _all(str, entry["recipes"]),
            tuple(_all(int, indices) for indices in entry["special_indices"]),
            _a(bool, entry["perturbed_weights"]),
            _a(bool, entry["separate_draws"]),
            Results(sketches),
            has_gradients=has_gradients,
            noise={
                (_a(str, kind), _a(str, name)): _a(float, x)
                for kind, name, x in _decoded(entry["noise"])
            },
            nodes=values,
            node_gradients=gradients,
        )
        if entry["agreement"] is not None:
            dtype, *errors = _decoded(entry["agreement"])
            trial.agreement = Agreement(_a(str, dtype), *_all(float, errors))
        trials.append(trial)
    names = [name for kind, name in trials[0].expected if kind == "output"]
    trials[0].results.outputs = {name: arrays[f"{PREFIX}output:{name}"] for name in names}
    return trials


def _decoded(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(map(_decoded, value))
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "node":
        return Ref(_a(int, content))
    if kind == "float":
        return float(_a(str, content))
    items = _a(tuple, _decoded(content))
    if kind == "named":
        return named_tuple(_all(str, items[0]), items[1])
    if kind == "slice":
        return slice(*items)
    if kind == "ellipsis":
        return ...
    makers: dict[str, Any] = {"list": list, "dict": dict, "record": trees.Record}
    return makers[kind](items)


def _a(kind: type[T], value: Any) -> T:
    if type(value) is not kind:
        raise TypeError(f"a {type(value).__name__} stands where a {kind.__name__} belongs")
    return value


def _all(kind: type[T], values: Any) -> tuple[T, ...]:
    return tuple(_a(kind, value) for value in values)


def _table(kind: type[T], table: Any) -> dict[str, T]:
    return {key: _a(kind, value) for key, value in table.items()}
