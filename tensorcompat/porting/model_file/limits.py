"""Refuses a loaded model whose parts do not fit, before any of it runs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, get_args

from tensorcompat.core import dtypes, trees
from tensorcompat.core.trees import values
from tensorcompat.ir.builtins import FUNCTIONS, PLACING, arguments_of, facts_of
from tensorcompat.ir.graph import MODULE, RECOMPUTE, Graph, Node, refs
from tensorcompat.ir.nesting import DEEPEST
from tensorcompat.ir.program import MODES, Role, Weight
from tensorcompat.porting.captured import Captured
from tensorcompat.porting.ported_module import RESERVED_NAMES
from tensorcompat.porting.source import test_inputs
from tensorcompat.porting.verify.run_once import BUFFER, GRADIENT, INPUT_GRADIENT, KINDS

MOST_NODES = MOST_BLOCKS = 1_000_000
MOST_ELEMENTS = 2**34
# A trial's inputs are made from the example, with at most this many times each variable size.
_LARGEST_GROWTH = 8
# The nodes that hold a block, with the types of their arguments.
_HOLDERS = {MODULE: (str, str), RECOMPUTE: ()}


def validate(model: Captured) -> None:
    """Raises a ValueError that says what is wrong."""
    program = model._program
    _require(sorted([*program.graphs, *program.refusals]) == list(MODES), "a mode is missing")
    _require(model._mode in program.graphs, "its own mode has no graph")
    _check_weights(model._weights)
    _check_inputs(model)
    for graph in program.distinct_graphs():
        _check_graph(graph, model)
    _check_trials(model)


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def _check_weights(weights: Mapping[str, Weight]) -> None:
    for name, weight in weights.items():
        steps = name.split(".")
        holders = (".".join(steps[:depth]) for depth in range(1, len(steps)))
        is_free = len(steps) <= DEEPEST and not any(holder in weights for holder in holders)
        _require(is_free and name not in RESERVED_NAMES, f"a weight cannot be named {name!r}")
        _require(weight.role in get_args(Role), f"{name} has the unknown role {weight.role!r}")
        is_float = weight.array.dtype.kind == "f"
        _require(is_float or weight.role != "trained", f"{name} is trained, but holds no floats")


def _check_inputs(model: Captured) -> None:
    signature, arrays = model._program.signature, model._examples.arrays
    order = [ref.node for ref in refs(signature.structure)]
    _require(order and order == list(range(len(arrays))), "its arguments do not match its inputs")
    _require(all(type(name) is str for name in signature.structure), "an argument has no name")
    given = list(signature.structure)[: signature.by_position]
    _require(given == list(signature.positional[: len(given)]), "its arguments are out of order")
    sizes = model._examples.sizes
    for slot, array in zip(signature.slots, arrays, strict=True):
        shape = slot.shape_at(sizes)
        fits = slot.dtype in dtypes.DTYPES and (slot.dtype, shape) == (array.dtype, array.shape)
        _require(fits, f"the example does not fit the input {slot.name}")


def _check_graph(graph: Graph, model: Captured) -> None:
    blocks = sum(bool(node.blocks) for node in graph.nodes)
    _require(len(graph.nodes) - blocks <= MOST_NODES, f"it has over {MOST_NODES:,} nodes")
    _require(blocks <= MOST_BLOCKS, f"it has over {MOST_BLOCKS:,} blocks")
    _check_blocks(graph)
    known: dict[str, Any] = {"input": range(len(model._examples.arrays)), "weight": model._weights}
    for index, node, _ in graph.walk():
        _require(node.op in FUNCTIONS, f"node {index} has the unknown op {node.op!r}")
        _require(
            all(0 <= read < index for read in node.reads()),
            f"node {index} reads one that does not come before it, as in a cycle",
        )
        _require(_have_values(graph, node.reads()), f"node {index} reads one that has no value")
        _check_arguments(node, index)
        if node.op in known:
            name = node.args[0]
            is_known = type(name) in (int, str) and name in known[node.op]
            _require(is_known, f"node {index} reads the unknown {node.op} {name!r}")
    _require(_have_values(graph, graph.results()), "a result has no node")
    for name in graph.updates:
        is_buffer = name in model._weights and model._weights[name].is_buffer
        _require(is_buffer, f"it writes to {name!r}, which is no buffer")


def _have_values(graph: Graph, nodes: list[int]) -> bool:
    return all(0 <= node < len(graph.nodes) and not graph.nodes[node].blocks for node in nodes)


def _check_blocks(graph: Graph) -> None:
    # The blocks that are open, from the last node backwards: each one's start, and its depths.
    around = [(0, dict.fromkeys(_HOLDERS, 0))]
    for index, node in reversed(list(enumerate(graph.nodes))):
        while index < around[-1][0]:
            around.pop()
        if not node.blocks:
            continue
        types, (outer_start, depths) = tuple(map(type, node.args)), around[-1]
        fits = types == _HOLDERS.get(node.op) and not node.kwargs and len(node.blocks) == 1
        _require(fits, f"node {index} cannot hold these blocks")
        (block,) = node.blocks
        is_nested = outer_start <= block.start < block.stop == index
        _require(is_nested, f"the block of node {index} does not nest")
        kinds = "modules" if node.op == MODULE else "regions"
        _require(depths[node.op] < DEEPEST, f"node {block.start} lies in over {DEEPEST} {kinds}")
        around.append((block.start, {**depths, node.op: depths[node.op] + 1}))


def _check_arguments(node: Node, index: int) -> None:
    try:
        arguments = arguments_of(node)
    except TypeError as error:
        raise ValueError(f"node {index} does not fit {node.op}: {error}") from None
    _require(all(arguments.get(key) is None for key in PLACING), f"node {index} names a device")
    _require(
        all(abs(n) <= 2**64 for n in values(arguments) if type(n) is int),
        f"node {index} has an integer of over 64 bits",
    )
    facts = facts_of(node.op)
    for key in (*facts.sized_by, *facts.padded_by):
        numbers = [abs(n) for n in trees.leaves(arguments[key]) if type(n) in (int, float) and n]
        count = sum(numbers) if key in facts.padded_by else math.prod(numbers[:64])
        _require(count <= MOST_ELEMENTS, f"node {index} makes a tensor of over 2**34 elements")


def _check_trials(model: Captured) -> None:
    sizes, slots = model._examples.sizes, model._program.signature.slots
    names: dict[str, Any] = {GRADIENT: model._weights, BUFFER: model._weights}
    names[INPUT_GRADIENT] = [slot.name for slot in slots]
    for trial in model._trials:
        _require(trial.mode in model._program.graphs, "a trial's mode has no graph")
        for name, size in trial.sizes.items():
            _require(
                0 < size <= _LARGEST_GROWTH * sizes.get(name, 0), f"a trial's {name} is {size}"
            )
        known = set(trial.recipes) <= set(test_inputs.RECIPES) and len(trial.recipes) in (
            0,
            len(slots),
        )
        _require(known, "a trial's inputs cannot be made")
        for recipe, array in zip(trial.recipes, model._examples.arrays, strict=False):
            fits = recipe == "tiled" or (array.size and (array.ndim > 1 or recipe != "padded"))
            _require(fits, "a trial's inputs cannot be made")
        fits = len(trial.special_indices) in (0, len(slots))
        fits &= all(abs(n) < 2**31 for indices in trial.special_indices for n in indices)
        _require(fits, "a trial's special indices do not fit")
        for kind, name in trial.expected:
            _require(kind in KINDS and name in names.get(kind, [name]), f"it has no {kind} {name}")
        for name, array in trial.results.outputs.items():
            _require(array.shape == trial.expected["output", name].shape, f"{name} does not fit")
