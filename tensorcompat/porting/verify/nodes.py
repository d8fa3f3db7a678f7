"""Checks a graph node by node, forward and backward, each on the reference's own operands.

Errors then do not add up, a tie cannot flip, and a node that differs is the one at fault.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorcompat.core import plugins, trees
from tensorcompat.core.backend import Array, Backend, Function, Tensor, has_backward
from tensorcompat.core.dispatch import find_backend
from tensorcompat.core.interrupts import interruptible
from tensorcompat.ir.builtins import CREATING, FUNCTIONS, arguments_of
from tensorcompat.ir.graph import GIVEN, Graph, Node
from tensorcompat.ir.program import Weight, to_first_names
from tensorcompat.porting.ported_module import plain_tensor
from tensorcompat.porting.source.interface import Call
from tensorcompat.porting.source.seeded_random import Draws
from tensorcompat.porting.verify import projections
from tensorcompat.porting.verify.noise import Nudge, nudges
from tensorcompat.porting.verify.one_node import run_node
from tensorcompat.porting.verify.reference import arguments_from, placed
from tensorcompat.porting.verify.run_once import (
    GRADIENT,
    NODE,
    OUTPUT,
    Key,
    Observation,
    Tensors,
    differentiated,
    recording,
)
from tensorcompat.porting.verify.tolerances import ONE_NODE, Comparison, relative

_DRAWING = Draws(1).substitutes()
# float32 has few digits below this.
_TINY = 1e-30


@dataclass
class NodeCase:
    """One call of an op, with arrays for its tensors."""

    index: int
    # Such as "relu in block.0 (node 7)".
    place: str
    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # The operands that training would differentiate by.
    tracked: Sequence[Array]

    def run(self, backend: Backend) -> Observation:
        """On a target."""
        function = _DRAWING.get(self.op, FUNCTIONS[self.op])

        def tensor(x: Array, is_tracked: bool) -> Tensor:
            return plain_tensor(x, backend, None, trained=is_tracked and has_backward(backend))

        with backend.mode(backend.modes[0]), recording(backend):
            return self._observed(backend, function, self.args, self.kwargs, tensor)[0]

    def compare(self, found: Observation, label: str) -> list[Comparison]:
        """Each result and then each gradient, with the reference's."""
        keys = sorted(self.expected.keys() | found.keys(), reverse=True)
        return [self.compare_one(key, found.get(key), label) for key in keys]

    def compare_one(self, key: Key, found: Array | None, label: str) -> Comparison:
        """The noise is measured only if they differ."""
        expected, kind, name = self.expected.get(key), NODE, self.place
        if key[0] == GRADIENT:
            operand = self.tracked[int(key[1])]
            kind, name = GRADIENT, f"{self._operand_names[id(operand)]} of {name}"
            expected, found = (
                np.zeros(operand.shape) if x is None else x for x in (expected, found)
            )
        if expected is None or found is None:
            return Comparison(label, kind, name, math.inf, 0.0)
        error = _error(key, found, expected)
        tolerance = ONE_NODE.gradients if kind == GRADIENT else ONE_NODE.values
        tolerance *= expected.dtype.kind == "f"
        noise = self._noise.get(key, 0.0) if error > tolerance else 0.0
        return Comparison(label, kind, name, error, tolerance, noise)

    @property
    def expected(self) -> Observation:
        return self._reference[0]

    def result(self) -> Any:
        """The reference's, in the dtype that the node has."""
        found, structure = self._reference
        arrays = [x for (kind, _), x in found.items() if kind == OUTPUT]
        dtypes = [np.dtype(np.float32) if x.dtype.kind == "f" else x.dtype for x in arrays]
        if not self._is_float32:
            like = {"like": np.zeros(())} if self.op in CREATING else {}
            own = _DRAWING.get(self.op, FUNCTIONS[self.op])(*self.args, **self.kwargs, **like)
            dtypes = [x.dtype for x in trees.leaves(own) if find_backend(x)]
        with np.errstate(over="ignore"):
            narrowed = iter([x.astype(dtype) for x, dtype in zip(arrays, dtypes, strict=True)])
        return trees.map_leaves(lambda x: next(narrowed) if x is Ellipsis else x, structure)

    def arguments(self) -> dict[str, Any]:
        return arguments_of(Node(self.op, self.args, self.kwargs))

    @functools.cached_property
    def _is_float32(self) -> bool:
        leaves = trees.values((self.args, self.kwargs))
        return not any(str(getattr(x, "dtype", x)) == "float64" for x in leaves)

    @functools.cached_property
    def _reference(self) -> tuple[Observation, Any]:
        return self._in_float64(None)

    @functools.cached_property
    def _noise(self) -> dict[Key, float]:
        runs = (self._in_float64(nudge)[0] for nudge in nudges(ONE_NODE.nudge))
        usual = next(runs)
        noise = dict.fromkeys(usual, 0.0)
        for nudged in runs:
            for key, array in usual.items():
                if nudged[key].shape == array.shape:
                    # One operand that has left the domain must not excuse all the others.
                    inside = np.where(np.isfinite(nudged[key]), nudged[key], array)
                    noise[key] = max(noise[key], _error(key, inside, array))
        return noise

    def _in_float64(self, nudge: Nudge | None) -> tuple[Observation, Any]:
        def function(*args: Any, **kwargs: Any) -> Any:
            own = _DRAWING.get(self.op, FUNCTIONS[self.op])
            return run_node(self.op, own, args, kwargs, as_float32=self._is_float32, nudge=nudge)

        def tensor(x: Array, _: bool) -> Tensor:
            x = x.astype(np.float64, copy=False) if x.dtype.kind == "f" else x
            return x if nudge is None else nudge.tensor(x)

        # A cast to float32 rounds, which `result` does for every node.
        args, kwargs = trees.map_values(
            lambda x: "float64" if type(x) is str and x == "float32" else x,
            (self.args, self.kwargs),
        )
        return self._observed(plugins.load_backend("numpy"), function, args, kwargs, tensor)

    @interruptible
    def _observed(
        self,
        backend: Backend,
        function: Function,
        args: Any,
        kwargs: Any,
        tensor: Callable[[Array, bool], Tensor],
    ) -> tuple[Observation, Any]:
        """Also the result's structure, with `...` for each tensor."""
        keys = {id(x): (GRADIENT, str(at)) for at, x in enumerate(self.tracked)}
        arrays = {id(x): x for x in trees.values((args, kwargs)) if isinstance(x, np.ndarray)}
        tensors = {key: tensor(x, key in keys) for key, x in arrays.items()}
        like = {"like": tensor(np.zeros((), np.float32), False)} if self.op in CREATING else {}
        structure = None

        def outputs(traced: Tensors) -> Tensors:
            nonlocal structure
            given = tensors | {at: traced[key] for at, key in keys.items() if key in traced}
            own, named = trees.map_values(lambda x: given.get(id(x), x), (args, kwargs))
            result = function(*own, **named, **like)
            structure = trees.map_leaves(lambda x: ... if find_backend(x) else x, result)
            results = filter(find_backend, trees.leaves(result))
            return {(OUTPUT, str(at)): x for at, x in enumerate(results)}

        leaves = {key: tensors[at] for at, key in keys.items()}
        return differentiated(outputs, leaves, backend), structure

    @functools.cached_property
    def _operand_names(self) -> dict[int, str]:
        return {
            id(x): name for name, given in self.arguments().items() for x in trees.values(given)
        }


def node_cases(
    graph: Graph, weights: Mapping[str, Weight], call: Call, floats: str | None = None
) -> Iterator[NodeCase]:
    """In the order in which they run. `floats` is the dtype of a target that has only one."""
    graph, first_names = graph.with_floats(floats), to_first_names(weights)
    computed, last_readers = set(graph.computed()), graph.last_readers()
    values: dict[int, Any] = {}
    tracked: set[int] = set()
    for index, node, place in graph.walk():
        reads = node.reads()
        if node.op in GIVEN:
            name = node.args[0]
            if node.op == "weight":
                array = call.weights.get(first_names[name], weights[name].array)
                is_tracked = weights[name].role == "trained"
            else:
                array = call.arrays[name] if node.op == "input" else graph.constants[name]
                is_tracked = node.op == "input"
            is_cast = floats is not None and array.dtype.kind == "f"
            values[index] = np.asarray(array, floats if is_cast else None)
        elif node.op == "item" or index not in computed:
            args, kwargs = arguments_from(node, values)
            values[index] = FUNCTIONS[node.op](*args, **kwargs)
            is_tracked = node.op == "item" and reads[0] in tracked
        else:
            operands = trees.leaves([values[read] for read in reads if read in tracked])
            wanted = {id(x): x for x in operands if _is_float(x) and x.size}
            where = describe(node.op, place.module, index)
            case = NodeCase(
                index, where, node.op, *arguments_from(node, values), [*wanted.values()]
            )
            with placed(place.module):
                values[index] = case.result()
            is_tracked = any(x.any() for (kind, _), x in case.expected.items() if kind == GRADIENT)
            yield case
        if is_tracked:
            tracked.add(index)
        for read in {read for read in reads if last_readers[read] == index}:
            del values[read]


def describe(op: str, module: str, index: int) -> str:
    return f"{op} in {module or 'the model itself'} (node {index})"


def _is_float(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind == "f"


def _error(key: Key, found: Array, expected: Array) -> float:
    """The root mean square of the difference, relative to that of `expected`."""
    if found.shape != expected.shape:
        return math.inf
    found, expected = (np.asarray(x, np.float64).ravel() for x in (found, expected))
    with np.errstate(all="ignore"):
        if not expected @ expected + found @ found < projections.HUGE:
            ordinary = projections.is_ordinary(expected)
            # At a singularity, the order of a gradient's terms decides between NaN and infinity.
            if key[0] != GRADIENT:
                given, wanted = (
                    np.clip(x[~ordinary], -projections.HUGE, projections.HUGE)
                    for x in (found, expected)
                )
                if not np.allclose(given, wanted, equal_nan=True):
                    return math.inf
            found, expected = found[ordinary], expected[ordinary]
        difference = found - expected
        distance, scale = math.sqrt(difference @ difference), math.sqrt(expected @ expected)
    if not math.isfinite(distance):
        return math.inf
    return relative(distance, max(scale, _TINY * math.sqrt(expected.size)))
