"""Gives values to the buffers of a saved network that neither the caller nor a function fills."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from nnabla.initializer import ConstantInitializer, RangeInitializer

from tensorcompat.extend import MEMORY_LIMIT, Array, Shape
from tensorcompat.porting.frontend import FormatError
from tensorcompat_nnabla.frontend.networks import BATCH, Network, SavedLayer

_WRITES_STATISTICS = ("BatchNormalization", "FusedBatchNormalization")


def fill(network: Network, generators: Sequence[Any]) -> list[str]:
    """Adds layers and constants for them, and returns remarks. What it cannot fill stays unfed."""
    by_name = {generator.variable_name: generator for generator in generators}
    read = {
        name
        for layer in network.layers
        for at, name in enumerate(layer.inputs)
        if not _only_writes(layer, at)
    }
    unfed = set(network.unfed()) - network.parameters
    # In the file's order, which is that of nnabla's draws.
    names = [name for name in network.shapes if name in unfed]
    for name in names:
        if 4 * math.prod(network.shape_of(name, network.batch_size)) > MEMORY_LIMIT:
            raise FormatError(f"{name!r} would not fit in memory: {network.shapes[name]}")
    initial = {
        name: network.initializers[name](network.shape_of(name, network.batch_size))
        for name in names
        if name in network.initializers and name not in by_name
    }
    remarks = []
    for name in names:
        shape = network.shape_of(name, network.batch_size)
        if name in by_name:
            _generate(network, name, by_name[name])
        elif name in initial and np.array_equal(initial[name], network.initializers[name](shape)):
            _repeat(network, name, network.initializers[name])
        elif name in initial:
            network.constants[name] = np.array(initial[name], np.float32)
            remarks.append(
                f"the file has no values for {name!r}, but a random initializer. They are drawn "
                "once, with the seed that nnabla loads a file with"
            )
        elif name not in read and name not in network.outputs:
            network.constants[name] = np.zeros(shape, np.float32)
    network.prune()
    return remarks


def _only_writes(layer: SavedLayer, position: int) -> bool:
    """A batch norm that was given no running statistics still has Variables for them."""
    if layer.type not in _WRITES_STATISTICS or not layer.arguments["batch_stat"]:
        return False
    mean = 3 - layer.arguments.get("no_scale", 0) - layer.arguments.get("no_bias", 0)
    return position in (mean, mean + 1)


def _generate(network: Network, name: str, generator: Any) -> None:
    scale = generator.multiplier
    if not scale or generator.type == "Constant":
        _repeat(network, name, ConstantInitializer(scale))
    elif generator.type == "Range":
        _repeat(network, name, RangeInitializer(0, scale))
    elif generator.type == "Normal":
        _add(network, name, "Randn", mu=0, sigma=abs(scale), seed=-1)
    elif generator.type == "Uniform":
        _add(network, name, "Rand", low=-abs(scale), high=abs(scale), seed=-1)
    else:
        raise FormatError(f"nnabla has no generator of type {generator.type!r}")


def _repeat(network: Network, name: str, initializer: Callable[[Shape], Array]) -> None:
    """For a constant or a range, which counts along the last axis."""
    listed = network.shapes[name]
    # Two rows show whether the values change along the batch.
    array = np.array(initializer(network.shape_of(name, 2)), np.float32)
    if (array == array.flat[0]).all():
        _add(network, name, "Constant", val=float(array.flat[0]))
    elif listed[-1] < 0:
        shape = network.shape_of(name, network.batch_size)
        network.constants[name] = np.array(initializer(shape), np.float32)
        network.fixed_because = f"{name!r} counts its rows"
    else:
        row = f"{name}\0row"
        network.constants[row] = array[(slice(1),) * (array.ndim - 1)]
        _add(network, name, "Broadcast", row)


def _add(network: Network, name: str, function: str, /, *inputs: str, **arguments: Any) -> None:
    shape = [BATCH if size < 0 else size for size in network.shapes[name]]
    network.layers.append(SavedLayer(name, function, {**arguments, "shape": shape}, inputs, [name]))
