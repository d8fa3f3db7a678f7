"""The networks of an .nnp file as plain data, and the nnabla graph that one of them describes."""

from __future__ import annotations

import graphlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import nnabla as nn
import nnabla.function
import nnabla.functions as F
import numpy as np
from nnabla.core.graph_def import ProtoGraph, ProtoNetwork

from tensorcompat.extend import ArgumentError, Array, Shape, Tensor
from tensorcompat.porting.frontend import FormatError
from tensorcompat_nnabla.frontend.base_axes import original_base_axis, require_axes

# A few lines of a file can ask for a loop to be unrolled any number of times.
MOST_FUNCTIONS = 100_000
# How many states follow the input of each recurrent function.
STATES = {"RNN": 1, "GRU": 1, "LSTM": 2}
# Stands for the batch size in a function's `shape` or `reps`.
BATCH = "batch"


@dataclass(frozen=True)
class SavedLayer:
    name: str
    type: str
    arguments: Mapping[str, Any]
    inputs: Sequence[str]
    outputs: Sequence[str]
    # By axis of its first input: the only size for which its arguments are known.
    saved_sizes: Mapping[int, int] = field(default_factory=dict)

    def given(self, **arguments: Any) -> SavedLayer:
        return replace(self, arguments={**self.arguments, **arguments})


@dataclass
class Network:
    name: str
    # In an order in which they can run.
    layers: list[SavedLayer]
    # A size of -1 is the batch.
    shapes: dict[str, Shape]
    parameters: set[str]
    batch_size: int
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    # Each makes a buffer's values from its shape.
    initializers: dict[str, Callable[[Shape], Array]] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)
    # Why it takes no batch but the one that it was saved with, if that is so.
    fixed_because: str = ""

    @classmethod
    def of(cls, proto: Any) -> Network:
        times = {repeat.id: repeat.times for repeat in proto.repeat_info}
        items = (*proto.function, *proto.variable)
        if sum(math.prod(times[key] for key in item.repeat_id) for item in items) > MOST_FUNCTIONS:
            raise FormatError(f"it unrolls to more than {MOST_FUNCTIONS:,} functions and variables")
        owner = ProtoGraph()
        unrolled = ProtoNetwork.from_proto(owner, proto, np.random.RandomState(0), None)
        unrolled = unrolled.expand_loop_control()
        layers = [
            _with_batch_marked(SavedLayer(name, f.type, f.args or {}, f.inputs, f.outputs))
            for name, f in unrolled.functions.items()
        ]
        variables = {**unrolled.variables, **unrolled.parameters}
        shapes = {name: tuple(variable.shape) for name, variable in variables.items()}
        batch_size = max(proto.batch_size, 1)
        network = cls(proto.name, layers, shapes, set(unrolled.parameters), batch_size)
        network.inputs, network.outputs = list(unrolled.inputs), list(unrolled.outputs)
        network.initializers = {
            name: x.initializer for name, x in unrolled.variables.items() if x.initializer
        }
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

    def following(self, names: Iterable[str]) -> set[str]:
        """`names`, and all that depends on one of them."""
        found = set(names)
        for layer in self.layers:
            if not found.isdisjoint(layer.inputs):
                found.update(layer.outputs)
        return found

    def leading_to(self, names: Iterable[str]) -> set[str]:
        """`names`, and all that one of them depends on."""
        found = set(names)
        for layer in reversed(self.layers):
            if not found.isdisjoint(layer.outputs):
                found.update(layer.inputs)
        return found

    def batch_of(self, shapes: Sequence[Sequence[int]]) -> int:
        """Given the shapes of the inputs."""
        listed = [self.listed(name) for name in self.inputs]
        marked = [x for x, own in zip(shapes, listed, strict=True) if own[:1] == (-1,)]
        return next((x[0] for x in (*marked, *shapes) if len(x)), self.batch_size)

    def frozen_function(self) -> str:
        """The type of a function that has a training form and is not in it, if there is one."""
        for layer in self.layers:
            given = layer.arguments
            is_off = not given.get("batch_stat", given.get("update_running_mean", True))
            if is_off or given.get("test") or (given.get("dropout") and not given["training"]):
                return layer.type
        return ""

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

    def connect(self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]) -> list[Tensor]:
        values = dict(self.values(inputs, parameters))
        return [values[name] for name in self.outputs]

    def values(
        self, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]
    ) -> Iterator[tuple[str, Tensor]]:
        """Builds the graph, and gives each Variable with its name as soon as it is made."""
        batch = self.batch_of([x.shape for x in inputs])
        if self.fixed_because and batch != self.batch_size:
            raise ArgumentError(f"the batch must be {self.batch_size}: {self.fixed_because}")
        values = dict(zip(self.inputs, inputs, strict=True))
        for name in self.unfed():
            array = self.constants.get(name)
            values[name] = (
                parameters[name] if array is None else nn.Variable.from_numpy_array(array)
            )
        yield from values.items()
        may_be_merged = any(x.type == "Affine" and x.inputs[0] in self.inputs for x in self.layers)
        for layer in self.layers:
            outputs = self._apply(layer, [values[name] for name in layer.inputs], batch)
            if may_be_merged:
                require_axes(layer.type, layer.arguments, outputs[0], self.listed(layer.outputs[0]))
            for name, out in zip(layer.outputs, outputs, strict=True):
                values[name] = out.apply(name=layer.name.encode("ascii", "replace").decode())
                yield name, out

    def _apply(self, layer: SavedLayer, inputs: list[Tensor], batch: int) -> Sequence[Tensor]:
        for axis, size in layer.saved_sizes.items():
            if inputs[0].shape[axis] != size:
                raise ArgumentError(f"the bounds of {layer.name!r} are for a size of {size}")
        arguments = dict(layer.arguments)
        for key in arguments.keys() & ("shape", "reps"):
            arguments[key] = [batch if size is BATCH else size for size in arguments[key]]
        if layer.type in STATES:
            states = slice(1, 1 + STATES[layer.type])
            inputs[states] = [_for_batch(x, inputs[0].shape[1]) for x in inputs[states]]
        is_plain = arguments.get("base_axis") == 1
        if is_plain and 0 < len(self.listed(layer.inputs[0])) < inputs[0].ndim:
            arguments["base_axis"] = original_base_axis(layer.type, arguments, inputs)
        function = getattr(nnabla.function, layer.type)(nn.get_current_context(), **arguments)
        result = function(*inputs, n_outputs=len(layer.outputs), auto_forward=False)
        return result if isinstance(result, tuple) else (result,)

    def listed(self, name: str) -> Shape:
        return self.shapes.get(name, ())


def _with_batch_marked(layer: SavedLayer) -> SavedLayer:
    first, *rest = layer.arguments.get("shape") or [0]
    # Reshape finds one size by itself, which is right for any multiple of the batch.
    is_free = layer.type == "Reshape" and -1 not in rest
    return layer.given(shape=[BATCH, *rest]) if first == -1 and not is_free else layer


def _for_batch(state: Tensor, size: int) -> Tensor:
    """A file fixes the batch of a constant first state, since that is not its first axis."""
    if state.parent is None or state.parent.info.type_name != "Constant" or state.ndim != 4:
        return state
    return F.constant(state.parent.info.args["val"], (*state.shape[:2], size, state.shape[3]))
