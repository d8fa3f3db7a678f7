"""Frees a saved network from the batch size that it was saved with, or finds that it is tied to it.

A file has numbers where the code had `x.shape[0]` or `x[:]`, and nnabla marks only some of them.
So the numbers that may be the batch are taken for it, and the network is built at another batch.
They were the batch if it then passes through each function whole.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import nnabla as nn

from tensorcompat.extend import Shape, Tensor
from tensorcompat_nnabla.frontend.crash_guards import NO_BOUND
from tensorcompat_nnabla.frontend.networks import BATCH, STATES, Network, SavedLayer
from tensorcompat_nnabla.frontend.recording import Recording
from tensorcompat_nnabla.frontend.run_on_copies import static

Shapes = Mapping[str, Shape]

_DRAWS = ("Rand", "Randn", "Randint", "RandBinomial")
_SUMS = ("Sum", "ReduceSum", "BatchMatmul", "Einsum")
_REDUCTIONS = (*_SUMS, "Mean", "ReduceMean", "Max", "Min", "Prod", "Norm", *STATES)


def shapes_in(
    network: Network, inputs: Sequence[Shape], parameters: Mapping[str, Tensor]
) -> dict[str, Shape]:
    """Of all its Variables, given those of its inputs. Nothing is computed."""
    found: dict[str, Shape] = {}
    _build(network, inputs, parameters, found)
    return found


def _build(
    network: Network,
    inputs: Sequence[Shape],
    parameters: Mapping[str, Tensor],
    found: dict[str, Shape],
) -> None:
    # A recording refuses the calls that would end the process.
    with static(()), Recording([]).active():
        for name, x in network.values([*map(nn.Variable, inputs)], parameters):
            found[name] = tuple(x.shape)


def with_batch(network: Network, inputs: Sequence[Shape], size: int) -> list[Shape]:
    """The shapes of its inputs for another batch. A recurrent state has that on a later axis."""
    batch = network.batch_of(inputs)
    changed = []
    for shape in inputs:
        axis = shape.index(batch) if batch in shape[: 1 if batch == 1 else None] else None
        changed.append(tuple(size if at == axis else n for at, n in enumerate(shape)))
    return changed


def freed(network: Network, saved: Shapes, parameters: Mapping[str, Tensor]) -> Network:
    """`saved` has the shapes that its Variables had when it was saved."""
    inputs = [saved[name] for name in network.inputs]
    batch = network.batch_of(inputs)
    network = replace(network, batch_size=batch)
    data = network.following(network.inputs)
    layers = [_as_written(layer, network, saved, data) for layer in network.layers]
    network = replace(network, layers=layers)
    if network.fixed_because:
        return network
    states = {name for x in layers for name in x.inputs[1 : 1 + STATES.get(x.type, 0)]}
    guessed = [
        layer if layer.outputs[0] in states else _guessed(layer, batch, saved, data)
        for layer in layers
    ]
    doubled = with_batch(network, inputs, 2 * batch)
    for candidate in (replace(network, layers=guessed), network):
        found: dict[str, Shape] = {}
        with suppress(Exception):  # The first layer without a shape is the one that failed.
            _build(candidate, doubled, parameters, found)
        if not (reason := _obstacle(candidate, saved, found)):
            return candidate
    return replace(network, fixed_because=reason)


def _as_written(layer: SavedLayer, network: Network, saved: Shapes, data: set[str]) -> SavedLayer:
    """With the sizes that the code cannot have held as numbers."""
    if layer.type == "Slice":
        return _opened(layer, network, saved[layer.inputs[0]])
    first, *rest = layer.arguments.get("shape") or [0]
    if layer.type in _DRAWS and first == network.batch_size:
        # Even where one row's draws would broadcast, each row must get its own.
        return layer.given(shape=[BATCH, *rest])
    if layer.type == "Reshape" and first == -1 and layer.inputs[0] in data:
        # Left free, that size would also take up a longer input, as more rows.
        is_batch = saved[layer.outputs[0]][0] == network.batch_size
        return layer.given(shape=[BATCH, *rest]) if is_batch else layer
    return layer


def _opened(layer: SavedLayer, network: Network, shape: Shape) -> SavedLayer:
    """`x[:]` is saved with the axis's size as its bound. So are `x[-1]` and `x[:-1]`, less one."""
    start, stop, step = (list(layer.arguments[key]) for key in ("start", "stop", "step"))
    before, after = network.listed(layer.inputs[0]), network.listed(layer.outputs[0])
    is_marked = len(before) == len(after) == len(shape) and before[0] == -1
    saved_sizes = {}
    for at, axis in enumerate(range(len(shape) - len(start), len(shape))):
        size = shape[axis]
        # A file's own batch size need not be that of the graph which it was saved from.
        is_whole = axis == 0 and is_marked and (start[at], step[at]) == (0, 1)
        to_end = after[0] == -1 if is_whole else stop[at] >= size
        if to_end and 0 <= start[at] < step[at]:
            stop[at] = NO_BOUND
        elif step[at] < 0 and start[at] in (-1, size - 1, NO_BOUND) and stop[at] == -size - 1:
            start[at] = stop[at] = NO_BOUND
        elif stop[at] != NO_BOUND:
            saved_sizes[axis] = size
    return replace(layer.given(start=start, stop=stop), saved_sizes=saved_sizes)


def _guessed(layer: SavedLayer, batch: int, saved: Shapes, data: set[str]) -> SavedLayer:
    """With the batch in place of a first size that equals it."""
    key = "reps" if layer.type == "Tile" else "shape"
    first, *rest = layer.arguments.get(key) or [0]
    if layer.type in ("Constant", "Broadcast") and first == batch:
        return layer.given(shape=[BATCH, *rest])
    if layer.type == "Tile" and first == batch:
        # Of a result, it is a row such as the batch's mean. In a batch of 1, all are one row.
        is_row = saved[layer.inputs[0]][:1] == (1,) and (batch > 1 or set(rest) <= {1})
        if is_row or layer.inputs[0] not in data:
            return layer.given(reps=[BATCH, *rest])
    if layer.type == "Reshape" and layer.inputs[0] in data and first is not BATCH and first > 0:
        if first == batch:
            return layer.given(shape=[BATCH, *rest])
        if batch > 1 and first % batch == 0:
            return layer.given(shape=[-1, *rest])
    return layer


def _obstacle(network: Network, saved: Shapes, doubled: Shapes) -> str:
    """What ties it to its batch, given its shapes at twice that; nothing if it is free."""
    data = network.following(network.inputs)
    needed = network.leading_to(network.outputs)
    # Where an axis holds the batch several times over, its rows are not in the batch's order.
    joined: set[str] = set()
    for layer in network.layers:
        what = f"the {layer.type} {layer.name!r}"
        if not doubled.keys() >= {*layer.inputs, *layer.outputs}:
            return f"{what} was saved for that size"
        # A count of any other length would not fit a larger batch. This one would broadcast.
        is_count = layer.type in ("Arange", "Linspace") and saved[layer.outputs[0]] == (1,)
        if is_count and network.batch_size == 1:
            return f"{what} may count the rows"
        axes = [_doubled_axes(saved[name], doubled[name]) for name in layer.inputs]
        if layer.type == "Reshape" and axes[0]:
            if math.prod(saved[layer.inputs[0]][: axes[0][0]]) > 1 or layer.inputs[0] in joined:
                return f"{what} mixes the rows of a batch"
        elif layer.type in STATES and network.batch_size == 1 and axes[0] == [0]:
            return f"{what} would take the rows of a batch for steps"
        for name in needed.intersection(layer.outputs) if any(axes) else ():
            kept = _doubled_axes(saved[name], doubled[name])
            is_reduced = layer.type in _REDUCTIONS and name in data and saved[name] == doubled[name]
            if not kept and not is_reduced:
                return f"{what} picks or adds rows"
            if is_reduced and layer.type in _SUMS and any(map(_divides, network.layers)):
                return f"{what} adds up the batch, and a divisor may be its size"
            if kept and _joins(layer, axes[0], kept, joined):
                joined.add(name)
    return ""


def _doubled_axes(saved: Shape, doubled: Shape) -> list[int]:
    """None of them, if an axis has changed in any other way."""
    changed = [at for at, (old, new) in enumerate(zip(saved, doubled, strict=True)) if old != new]
    return changed if all(doubled[at] == 2 * saved[at] for at in changed) else []


def _joins(
    layer: SavedLayer, before: Sequence[int], after: Sequence[int], joined: set[str]
) -> bool:
    if layer.type == "Concatenate" and layer.arguments["axis"] in after:
        return True
    is_tiled = layer.type == "Tile" and 0 in before and layer.arguments["reps"][0] != 1
    return is_tiled or not joined.isdisjoint(layer.inputs)


def _divides(layer: SavedLayer) -> bool:
    """Whether it is `x / n` for a whole number."""
    value = abs(layer.arguments["val"]) if layer.type == "MulScalar" else 0
    return 0 < value <= 1 and math.isclose(1 / value, round(1 / value), rel_tol=1e-6)
