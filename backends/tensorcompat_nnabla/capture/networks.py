"""The networks of an .nnp file as plain data, and the nnabla graph that one of them describes."""

from __future__ import annotations

import graphlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import nnabla as nn
import nnabla.function
import numpy as np
from nnabla.core.graph_def import ProtoGraph, ProtoNetwork

from tensorcompat.extend import Shape, Tensor
from tensorcompat.porting.frontend import FormatError

# A few lines of a file can ask for a loop to be unrolled any number of times.
_MOST_FUNCTIONS = 100_000


@dataclass(frozen=True)
class Layer:
    name: str
    type: str
    arguments: Mapping[str, Any]
    inputs: Sequence[str]
    outputs: Sequence[str]


@dataclass
class Network:
    # In an order in which they can run.
    layers: list[Layer]
    # A size of -1 is the batch.
    shapes: dict[str, Shape]
    parameters: set[str]
    batch_size: int
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, proto: Any) -> Network:
        times = {repeat.id: repeat.times for repeat in proto.repeat_info}
        items = (*proto.function, *proto.variable)
        if sum(math.prod(times[key] for key in item.repeat_id) for item in items) > _MOST_FUNCTIONS:
            raise FormatError(
                f"it unrolls to more than {_MOST_FUNCTIONS:,} functions and variables"
            )
        owner = ProtoGraph()
        unrolled = ProtoNetwork.from_proto(owner, proto, np.random.RandomState(0), None)
        unrolled = unrolled.expand_loop_control()
        layers = [
            Layer(name, f.type, f.args or {}, f.inputs, f.outputs)
            for name, f in unrolled.functions.items()
        ]
        variables = {**unrolled.variables, **unrolled.parameters}
        shapes = {name: tuple(variable.shape) for name, variable in variables.items()}
        batch_size = max(proto.batch_size, 1)
        network = cls(layers, shapes, set(unrolled.parameters), batch_size)
        network.inputs, network.outputs = list(unrolled.inputs), list(unrolled.outputs)
        return network

    def shape_of(self, name: str, batch_size: int) -> Shape:
        return tuple(batch_size if size < 0 else size for size in self.shapes[name])

    def prune(self) -> None:
        """Keeps the layers that lead from the inputs to the outputs, and puts them in order."""
        makers = {name: at for at, layer in enumerate(self.layers) for name in layer.outputs}
        makers = {name: at for name, at in makers.items() if name not in self.inputs}
        needs: dict[int, list[int]] = {}
        pending = [makers[name] for name in self.outputs if name in makers]
        while pending:
            if (at := pending.pop()) not in needs:
                needs[at] = [makers[name] for name in self.layers[at].inputs if name in makers]
                pending += needs[at]
        self.layers = [self.layers[at] for at in graphlib.TopologicalSorter(needs).static_order()]

    def unfed(self) -> list[str]:
        """What the layers read that is neither an input nor made by one of them."""
        known = {*self.inputs, *(name for layer in self.layers for name in layer.outputs)}
        read = [*(name for layer in self.layers for name in layer.inputs), *self.outputs]
        return [name for name in dict.fromkeys(read) if name not in known]

    def connect(self, given: Mapping[str, Tensor], batch_size: int) -> list[Tensor]:
        values = dict(given)
        for layer in self.layers:
            arguments = dict(layer.arguments)
            if list(arguments.get("shape", ()))[:1] == [-1]:
                rest = list(arguments["shape"])[1:]
                # Reshape finds one size by itself, which is right for any multiple of the batch.
                is_free = layer.type == "Reshape" and -1 not in rest
                arguments["shape"] = [-1 if is_free else batch_size, *rest]
            function = getattr(nnabla.function, layer.type)(nn.get_current_context(), **arguments)
            inputs = [values[name] for name in layer.inputs]
            result = function(*inputs, n_outputs=len(layer.outputs), auto_forward=False)
            outputs = result if isinstance(result, tuple) else (result,)
            for name, out in zip(layer.outputs, outputs, strict=True):
                values[name] = out.apply(name=layer.name.encode("ascii", "replace").decode())
        return [values[name] for name in self.outputs]
