"""The networks of an .nnp file as plain data, and the nnabla graph that one of them describes."""

from __future__ import annotations

import graphlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import nnabla as nn
import nnabla.function
import nnabla.functions as F
import numpy as np
from nnabla.core.graph_def import ProtoGraph, ProtoNetwork

from tensorcompat.extend import Shape, Tensor
from tensorcompat.porting.frontend import FormatError
from tensorcompat_nnabla.capture.base_axes import original_base_axis, require_axes

# A few lines of a file can ask for a loop to be unrolled any number of times.
_MOST_FUNCTIONS = 100_000
_STATES = {"RNN": 1, "GRU": 1, "LSTM": 2}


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

    def unmerged_shape(self, name: str) -> Shape:
        """Of an input of an Affine before `save` merged its axes, if the next layer shows them."""
        shape = self.shape_of(name, self.batch_size)
        made = {x.outputs[0] for x in self.layers if x.type == "Affine" and x.inputs[0] == name}
        for layer in self.layers if len(shape) == 2 else ():
            if made.intersection(layer.inputs) and layer.type != "Reshape":
                later = self.shape_of(layer.outputs[0], self.batch_size)
                if layer.type == "Transpose" and len(later) == len(layer.arguments["axes"]):
                    later = tuple(later[at] for at in np.argsort(layer.arguments["axes"]))
                if len(later) > 2 and self.shapes[name][0] in (-1, math.prod(later[:-1])):
                    return (*later[:-1], shape[1])
        return shape

    def connect(self, given: Mapping[str, Tensor], batch_size: int) -> list[Tensor]:
        values = dict(given)
        may_be_merged = any(x.type == "Affine" and x.inputs[0] in self.inputs for x in self.layers)
        for layer in self.layers:
            arguments = dict(layer.arguments)
            if list(arguments.get("shape", ()))[:1] == [-1]:
                rest = list(arguments["shape"])[1:]
                # Reshape finds one size by itself, which is right for any multiple of the batch.
                is_free = layer.type == "Reshape" and -1 not in rest
                arguments["shape"] = [-1 if is_free else batch_size, *rest]
            inputs = [values[name] for name in layer.inputs]
            if layer.type in _STATES:
                states = slice(1, 1 + _STATES[layer.type])
                inputs[states] = [_for_batch(x, inputs[0].shape[1]) for x in inputs[states]]
            is_plain = arguments.get("base_axis") == 1
            if is_plain and 0 < len(self._listed(layer.inputs[0])) < inputs[0].ndim:
                arguments["base_axis"] = original_base_axis(layer.type, arguments, inputs)
            function = getattr(nnabla.function, layer.type)(nn.get_current_context(), **arguments)
            result = function(*inputs, n_outputs=len(layer.outputs), auto_forward=False)
            outputs = result if isinstance(result, tuple) else (result,)
            if may_be_merged:
                require_axes(layer.type, arguments, outputs[0], self._listed(layer.outputs[0]))
            for name, out in zip(layer.outputs, outputs, strict=True):
                values[name] = out.apply(name=layer.name.encode("ascii", "replace").decode())
        return [values[name] for name in self.outputs]

    def _listed(self, name: str) -> Shape:
        """A name that a training twin adds starts with one of the file's, of the same shape."""
        return self.shapes.get(name.partition("\0")[0], ())


def _for_batch(state: Tensor, size: int) -> Tensor:
    """A file fixes the batch of a constant first state, since that is not its first axis."""
    if state.parent is None or state.parent.info.type_name != "Constant" or state.ndim != 4:
        return state
    return F.constant(state.parent.info.args["val"], (*state.shape[:2], size, state.shape[3]))
