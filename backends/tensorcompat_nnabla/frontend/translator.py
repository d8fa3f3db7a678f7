"""Turns a trace into a graph of ops."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import nnabla as nn
import numpy as np

from tensorcompat.extend import Array, Tensor, dtypes, trees
from tensorcompat.porting.frontend import Graph, symbolic, value_shapes
from tensorcompat_nnabla import guards, tensors
from tensorcompat_nnabla.frontend.constants import constant
from tensorcompat_nnabla.frontend.defects import DEFECTS, RECOMPUTE
from tensorcompat_nnabla.frontend.op_calls import OpCall
from tensorcompat_nnabla.frontend.recording import Origin
from tensorcompat_nnabla.frontend.table import DTYPES, FAILURES, Kind, Operand, kind_of
from tensorcompat_nnabla.frontend.trace import Trace, TracedStep
from tensorcompat_nnabla.frontend.translations import TRANSLATIONS
from tensorcompat_nnabla.frontend.variable_names import Names


class Translator:
    """`weights` has the names of the Variables that are weights, and `trained` those to train."""

    def __init__(
        self, trace: Trace, names: Names, weights: Mapping[Tensor, str], trained: set[str]
    ) -> None:
        self._trace, self._names, self._weights, self._trained = trace, names, weights, trained
        self.g, self._shapes = trace.recording.shapes.writer(), trace.recording.shapes
        self._results: dict[Origin, Operand] = {}
        self._leaves: dict[Tensor, Operand] = {}
        self._converted: dict[tuple[int, str], Any] = {}

    def translate(self) -> None:
        for is_region, steps in self._regions():
            if is_region:
                self.g.note(RECOMPUTE)
            with self.g.recomputed() if is_region else nullcontext():
                for step in steps:
                    self._add(step)

    def graph(self) -> Graph:
        self.translate()
        self.g.module = ""
        return self.g.finish(trees.map_leaves(self._output, self._trace.result), self.g.updates)

    def _regions(self) -> Iterator[tuple[bool, Sequence[TracedStep]]]:
        """A region is a run of functions whose results are dropped, and the one that ends it."""
        region: list[TracedStep] = []
        for step in self._trace.steps:
            if any(out.recompute for out in step.outputs):
                region.append(step)
            else:
                yield bool(region), [*region, step]
                region = []
        yield bool(region), region

    def _add(self, step: TracedStep) -> None:
        g = self.g
        g.module = self._module(step)
        g.results, start = [*map(self._shapes.result, step.outputs)], len(g.nodes)
        try:
            values, is_tracked = self._translated(step)
            if self._shapes.has_unknown(step.inputs):
                value_shapes.require_known_counts(g, start)
        except FAILURES as error:
            values = [g.refuse(f"{step.name}: {error}", step.made.line)] * len(step.outputs)
            is_tracked = False
        for position, (value, out) in enumerate(zip(values, g.results, strict=False)):
            dtype = value.dtype if isinstance(value, Operand) else "float32"
            self._results[Origin(step.function, position)] = Operand(
                value, dtype, out.shape, is_tracked=is_tracked and dtype == "float32"
            )
        for target, value in zip(step.made.written, values, strict=False):
            g.assign(self._leaf(target), g.stop_gradient(value))
        if step.name in DEFECTS:
            g.note(f"nnabla's {step.name} {DEFECTS[step.name]}")

    def _translated(self, step: TracedStep) -> tuple[list[Any], bool]:
        if isinstance(step.function, OpCall):
            is_tracked = any(self._read(x, Kind.ANY).is_tracked for x in step.inputs)
            results = step.function.add_to(self.g, self._read_as)
            return results, is_tracked and step.name != "tc.stop_gradient"
        translation = TRANSLATIONS.require(step.name)
        operands = [self._read(x, kind_of(step.name, at)) for at, x in enumerate(step.inputs)]
        result = translation(self.g, *operands, **trees.map_leaves(_tidy, step.arguments))
        return trees.leaves(result), any(x.is_tracked for x in operands)

    def _module(self, step: TracedStep) -> str:
        own = [self._weights[x].rpartition("/")[0] for x in step.inputs if x in self._weights]
        label = "" if guards.is_guard(step.outputs[0]) else step.outputs[0].name
        return self._names.path_of(step.made.scope) or next(iter(own), label)

    def _output(self, x: Any) -> Any:
        return self._read_as(x, _dtype_of(x)) if isinstance(x, nn.Variable) else x

    def _read_as(self, x: Tensor, dtype: str) -> Any:
        return self._cast(self._read(x, Kind.ANY), dtype)

    def _read(self, x: Tensor, kind: Kind) -> Operand:
        origin = self._trace.origin(x)
        found = self._leaf(x) if origin is None else self._results[origin]
        dtype = DTYPES.get(kind, found.dtype)
        is_unlinked = origin is not None and x.parent is None
        passes = kind.has_gradient and x.need_grad and not is_unlinked
        value = self._cast(found, dtype)
        if found.is_tracked and not passes and dtype == "float32":
            value = self._cast(found, "detached")
        is_tracked = found.is_tracked and passes
        return Operand(
            value, dtype, tuple(self._shapes.of(x)), is_tracked=is_tracked, weight=found.weight
        )

    def _cast(self, x: Operand, form: str) -> Any:
        """`form` is a dtype, or "detached"."""
        if form == x.dtype:
            return x
        if (x.node, form) not in self._converted:
            value = self.g.stop_gradient(x) if form == "detached" else self.g.astype(x, form)
            self._converted[x.node, form] = value
        return self._converted[x.node, form]

    def _leaf(self, x: Tensor) -> Operand:
        g, dtype = self.g, _dtype_of(x)
        if x in self._trace.inputs:
            return Operand(g.input(self._trace.inputs[x]), dtype, is_tracked=dtype == "float32")
        if (name := self._weights.get(x)) is not None:
            self._shapes.specialize([x])
            value = (
                g.updates[name] if name in g.updates else g.declare(g.weight(name), x.shape, dtype)
            )
            return Operand(value, is_tracked=name in self._trained, weight=name)
        if x not in self._leaves:
            self._leaves[x] = Operand(self._constant(x, values_of(x, dtype)), dtype)
        return self._leaves[x]

    def _constant(self, x: Tensor, array: Array) -> Any:
        shape = tuple(self._shapes.of(x))
        if symbolic.variables_in(shape) and array.size and (array == array.flat[0]).all():
            return self.g.full(shape, array.flat[0].item(), dtype=array.dtype.name)
        self._shapes.specialize([x])
        return constant(self.g, array)


def _dtype_of(x: Tensor) -> str:
    dtype = tensors.dtype_of(x)
    return dtype if dtype in dtypes.DTYPES else "float32"


def values_of(x: Tensor, dtype: str = "float32") -> Any:
    """A Variable that was never given values reads as zeros."""
    if not x.size or not tensors.has_values(x.data):
        return np.zeros(x.shape, dtype)
    return np.array(x.data.get_data("r"), dtype, order="C")


def _tidy(value: Any) -> Any:
    """0.1 in place of the 0.10000000149 that float32 made of it."""
    with np.errstate(over="ignore"):
        is_narrow = type(value) is float and float(np.float32(value)) == value
    return float(str(np.float32(value))) if is_narrow else value
