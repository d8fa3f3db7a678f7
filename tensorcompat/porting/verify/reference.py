"""The reference: a graph that runs in float64. Both source and port are compared with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.autodiff.transforms import autodiff_for, is_float_tensor
from tensorcompat.core import plugins, trees
from tensorcompat.core.backend import Array, Rule, Tensor, has_backward
from tensorcompat.core.dispatch import backend_for, find_backend
from tensorcompat.core.errors import ArgumentError, Error
from tensorcompat.core.interrupts import interruptible
from tensorcompat.ir.builtins import CREATING, FUNCTIONS, SizeRefusedError
from tensorcompat.ir.graph import GIVEN, Graph, Node, map_refs
from tensorcompat.ir.program import Weight, first_names, to_first_names
from tensorcompat.porting.source.interface import Call
from tensorcompat.porting.verify.noise import Nudge
from tensorcompat.porting.verify.one_node import run_node
from tensorcompat.porting.verify.results import Results, Sketch
from tensorcompat.porting.verify.run_once import (
    BUFFER,
    GRADIENT,
    INPUT_GRADIENT,
    NODE,
    NODE_GRADIENT,
    Key,
    Observation,
    Tensors,
    differentiated,
    named_outputs,
    numbers_in,
    recording,
)

# follow(node's number, its result) gives the values to go on with instead, or None.
Follow = Callable[[int, Array], "Array | None"]


class Reference:
    def __init__(self, graph: Graph, weights: Mapping[str, Weight], backend: str = "numpy") -> None:
        self.graph, self.weights, self._backend = graph, weights, plugins.load_backend(backend)
        self._wide, self._computed = graph.with_floats("float64"), set(graph.computed())
        self._first_names = to_first_names(weights)

    def is_float32(self, call: Call) -> bool:
        """Whether the model itself computes nothing in float64."""
        weights = (weight.array for weight in self.weights.values())
        arrays = (*call.arrays, *weights, *self.graph.constants.values())
        named = (x for node in self.graph.nodes for x in trees.values((node.args, node.kwargs)))
        return all(x.dtype != np.float64 for x in arrays) and "float64" not in named

    @interruptible
    def run(
        self,
        call: Call,
        nudge: Nudge | None = None,
        *,
        gradients: bool = True,
        as_float32: bool = False,
        follow: Follow | None = None,
        sketches: Sequence[str] = (),
    ) -> Results:
        """`sketches` may ask for NODE, which is a result before `follow`, and for NODE_GRADIENT.

        With `as_float32`, each result is rounded to float32. With `follow`, the run keeps to the
        values of another, so that errors do not add up and the gradient takes the same branches.
        """
        call.draws.restart()
        own = first_names(self.weights)
        backend = self._backend if nudge is None else plugins.load_backend("numpy")
        arrays = {(GRADIENT, name): call.weights.get(name, x.array) for name, x in own.items()}
        for slot, array in zip(call.signature.slots, call.arrays, strict=True):
            arrays[INPUT_GRADIENT, slot.name] = array
        trained = [
            (kind, name)
            for (kind, name), x in arrays.items()
            if gradients
            and (own[name].role == "trained" if kind == GRADIENT else x.dtype.kind == "f")
        ]
        run = _Run(call, nudge, as_float32, follow, sketches)
        numbers: Observation = {}

        def function(traced: Tensors) -> Tensors:
            outputs, updates = self._forward(run, {**tensors, **traced})
            numbers.update(numbers_in(outputs))
            buffers = {name: tensors[GRADIENT, name] for name in own if own[name].is_buffer}
            buffers.update({self._first_names[name]: x for name, x in updates.items()})
            return named_outputs(outputs) | {
                (BUFFER, name): ops.stop_gradient(x) for name, x in buffers.items()
            }

        with backend.mode(backend.modes[0]), recording(backend):
            tracked = set(trained if has_backward(backend) else ())
            tensors = {
                key: self._tensor(x, nudge, tracked=key in tracked) for key, x in arrays.items()
            }
            found = differentiated(function, {key: tensors[key] for key in trained}, backend)
        results = Results.of(found | numbers)
        results.sketches.update(run.sketches)
        return results

    def _tensor(self, array: Array, nudge: Nudge | None, *, tracked: bool = False) -> Tensor:
        array = np.require(array, "float64" if array.dtype.kind == "f" else array.dtype, ["C", "W"])
        if nudge is not None:
            return nudge.tensor(array)
        return self._backend.from_numpy(array, device="cpu", requires_grad=tracked)

    def _forward(self, run: _Run, given: Tensors) -> tuple[Any, dict[str, Tensor]]:
        graph, slots = self._wide, run.call.signature.slots
        like = given[INPUT_GRADIENT, slots[0].name]
        like, last_readers = backend_for(like).unwrapped(like), graph.last_readers()
        values: dict[int, Any] = {}
        for index, node, place in graph.walk():
            if node.op == "constant":
                values[index] = self._tensor(graph.constants[node.args[0]], run.nudge)
            elif node.op in GIVEN:
                (name,), is_input = node.args, node.op == "input"
                key = slots[name].name if is_input else self._first_names[name]
                values[index] = given[INPUT_GRADIENT if is_input else GRADIENT, key]
            else:
                args, kwargs = arguments_from(node, values)
                with placed(place.module):
                    if index in self._computed:
                        kwargs |= {"like": like} if node.op in CREATING else {}
                        values[index] = run.step(index, node.op, args, kwargs)
                    else:
                        values[index] = FUNCTIONS[node.op](*args, **kwargs)
                for read in {read for read in node.reads() if last_readers[read] == index}:
                    del values[read]
        outputs, updates = map_refs(lambda ref: values[ref.node], (graph.outputs, graph.updates))
        return outputs, updates


class _Run:
    def __init__(
        self,
        call: Call,
        nudge: Nudge | None,
        as_float32: bool,
        follow: Follow | None,
        kinds: Sequence[str],
    ) -> None:
        self.call, self.nudge, self._as_float32 = call, nudge, as_float32
        self._follow, self._kinds, self._drawing = follow, kinds, call.draws.substitutes()
        self.sketches: dict[Key, Sketch] = {}

    def step(self, index: int, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        function = self._drawing.get(op, FUNCTIONS[op])
        y = run_node(op, function, args, kwargs, as_float32=self._as_float32, nudge=self.nudge)
        backend = find_backend(y)
        if backend is None or not (self._kinds or self._follow or self._as_float32):
            return y
        (array,) = backend.to_numpy([y])
        if NODE in self._kinds:
            self.sketches[NODE, str(index)] = Sketch.of(array)
        other = self._follow(index, array) if self._follow else None
        if other is None and self._as_float32 and array.dtype.kind == "f":
            with np.errstate(over="ignore"):
                other = array.astype(np.float32)
        value = y if other is None else backend.from_numpy(other.astype(array.dtype), like=y)
        is_watched = NODE_GRADIENT in self._kinds
        if not (is_float_tensor(y) and autodiff_for([y]).tracks(y)) or (
            value is y and not is_watched
        ):
            return value

        def passed(cotangents: Sequence[Tensor], *_: Any) -> Sequence[Tensor]:
            if is_watched:
                (gradient,) = backend_for(cotangents[0]).to_numpy(cotangents)
                self.sketches[NODE_GRADIENT, str(index)] = Sketch.of(gradient)
            return cotangents

        if is_watched:
            self.sketches[NODE_GRADIENT, str(index)] = Sketch.of(np.zeros(0))
        rule = Rule(passed, reads_values=False)
        return autodiff_for([y]).attach([backend.unwrapped(value)], [y], rule)[0]


def arguments_from(node: Node, values: Mapping[int, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    args, kwargs = map_refs(lambda ref: values[ref.node], (node.args, node.kwargs))
    return args, kwargs


@contextmanager
def placed(module: str) -> Iterator[None]:
    """Names the module in the error of a node, as a port does."""
    try:
        yield
    except SizeRefusedError:
        raise
    except (Error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        kind = type(error) if isinstance(error, Error) else ArgumentError
        raise kind(f"in {module or 'the model'}, {error}") from error
