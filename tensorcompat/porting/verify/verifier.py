"""Runs a port through the trials of its original, and finds where it parts from them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorcompat.core import plugins
from tensorcompat.core.backend import Array, Backend, Tensor
from tensorcompat.core.dispatch import find_backend
from tensorcompat.core.errors import Error
from tensorcompat.core.interrupts import interruptible
from tensorcompat.core.tensors import to_numpy
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.interpreter import Context, Interpreter
from tensorcompat.ir.program import Program, Weight
from tensorcompat.porting import ported_module
from tensorcompat.porting.ported_module import plain_tensor
from tensorcompat.porting.source.interface import Call, Examples, Subject
from tensorcompat.porting.source.seeded_random import giving
from tensorcompat.porting.verify import projections, tolerances
from tensorcompat.porting.verify.run_once import BUFFER, GRADIENT, OUTPUT, observe, recording
from tensorcompat.porting.verify.tolerances import Comparison, Trial

Progress = Callable[[str], None]
# Model files keep this note, and are recognised by its text.
NO_GRADIENTS = "the source has no gradients, so the port's were not compared with any"
_SHOWN = 5
_TOO_NOISY = (
    "rounding alone moves the source's own result by more than is allowed, as when it "
    "normalises a constant input; capture it with a more realistic example"
)


def silent(step: str) -> None:
    """The Progress of a caller who wants none."""


@dataclass
class Report:
    """The outcome of `verify`. Print it for the details."""

    backend: str
    _comparisons: list[Comparison] = field(default_factory=list)
    # What kept a trial from running, and where the port first differs.
    _findings: list[str] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)
    _has_gradients: bool = True

    @property
    def ok(self) -> bool:
        return not self._findings and all(comparison.ok for comparison in self._comparisons)

    @property
    def output_error(self) -> float:
        """The largest error of an output or buffer, relative to its scale."""
        return max((c.error for c in self._comparisons if c.is_value), default=0.0)

    @property
    def gradient_error(self) -> float:
        """NaN if gradients were not compared."""
        if not self._has_gradients:
            return math.nan
        return max((c.error for c in self._comparisons if not c.is_value), default=0.0)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        trials = dict.fromkeys(comparison.trial for comparison in self._comparisons)
        lines = [
            f"on {self.backend} the port {'matches' if self.ok else 'differs from'} its source"
        ]
        if trials:
            gradients = f"by {self.gradient_error:.1e}" if self._has_gradients else "not compared"
            errors = f"outputs by {self.output_error:.1e}, gradients {gradients}"
            lines += [f"at most, of scale: {errors}", f"tried: {'; '.join(trials)}"]
        failed = [str(comparison) for comparison in self._comparisons if not comparison.ok]
        if noisy := sum(c.ok and c.error > tolerances.tolerance(c.kind) for c in self._comparisons):
            lines.append(f"{noisy} tensors exceed the tolerance, but not the source's own noise")
        lines += [*self._findings, *failed[:_SHOWN]]
        if len(failed) > _SHOWN:
            lines.append(f"and {len(failed) - _SHOWN} more tensors differ")
        if any(c.is_value and not c.ok and c.noise > c.allowed for c in self._comparisons):
            lines.append(_TOO_NOISY)
        return "\n  ".join([*lines, *(f"note: {note}" for note in self._notes)])

    __repr__ = __str__


@dataclass
class Verifier:
    program: Program
    weights: Mapping[str, Weight]
    examples: Examples
    backend_name: str

    @property
    def backend(self) -> Backend:
        return plugins.load_backend(self.backend_name)

    def verify(self, trials: Sequence[Trial], progress: Progress = silent) -> Report:
        report = Report(self.backend.name, _notes=notes_of(self.program))
        for trial in trials:
            progress(f"Verifying on {self.backend.name}: {trial.label}")
            report._has_gradients &= not lacks_gradients(trial, self.program.graph(trial.mode))
            try:
                comparisons = self.compare(trial)
            except Error as error:
                report._findings.append(f"it cannot run ({trial.label}): {error}")
                continue
            report._comparisons += comparisons
            failed = [comparison for comparison in comparisons if not comparison.ok]
            if failed and not report._findings:
                report._findings += self._first_divergence(trial, failed)
        return report

    def call(self, trial: Trial) -> Call:
        return self.examples.call(trial.mode, trial.sizes, trial.recipes)

    @interruptible
    def compare(self, trial: Trial, *, gradients: bool = True) -> list[Comparison]:
        call = self.call(trial)
        gradients &= not lacks_gradients(trial, self.program.graph(trial.mode))
        with self._prepared(call) as subject:
            found = observe(subject, call, self.backend, self.weights, gradients=gradients)
        return list(tolerances.compare(trial, found))

    @contextmanager
    def _prepared(self, call: Call) -> Iterator[Subject]:
        with self.backend.mode(self.backend.modes[0]), recording(self.backend), giving(call.draws):
            host = ported_module.build(self.program, self.weights, self.backend.name, call.mode)
            yield Subject(host, lambda: ported_module.tensors_of(host))

    def node_sketches(self, trial: Trial) -> Array:
        """One for each computed node."""
        rows = {node: row for row, node in enumerate(self.program.graph(trial.mode).computed())}
        table = np.zeros((len(rows), 1 + projections.PROJECTIONS), np.float32)

        def watch(node: int, value: Any) -> None:
            if node in rows and find_backend(value) is not None:
                table[rows[node]] = projections.sketch(to_numpy(value))

        self.watch(trial, watch)
        return table

    def watch(self, trial: Trial, watch: Callable[[int, Any], None]) -> None:
        """Shows `watch` the result of each node, in a forward pass that keeps no graph."""
        backend, call, graph = self.backend, self.call(trial), self.program.graph(trial.mode)
        with backend.mode(backend.modes[-1]) as like:

            def given(op: str, name: Any) -> Tensor:
                if op == "weight":
                    return plain_tensor(self.weights[name].array, backend, like)
                arrays: Any = call.arrays if op == "input" else graph.constants
                return plain_tensor(arrays[name], backend, like)

            interpreter = Interpreter(
                graph.with_floats(ported_module.only_float(backend)), regions=False
            )
            interpreter.run(Context(given, given("input", 0), call.draws.substitutes(), watch))

    def _first_divergence(self, trial: Trial, failed: Sequence[Comparison]) -> list[str]:
        graph = self.program.graph(trial.mode)
        if len(trial.nodes) == len(graph.computed()):
            found = self.node_sketches(trial)
            for node, sketch, expected in zip(graph.computed(), found, trial.nodes, strict=True):
                if (error := tolerances.node_error(sketch, expected)) > tolerances.OUTPUT_TOLERANCE:
                    return [divergence(describe_node(graph, node), error)]
        if any(comparison.is_value for comparison in failed):
            return []
        return self._last_reader(graph, failed)

    def _last_reader(self, graph: Graph, failed: Sequence[Comparison]) -> list[str]:
        """With the values right, the fault lies at or after the last use of a wrong tensor."""
        slots = self.program.signature.slots
        errors = {self.weights[c.name] if c.kind == GRADIENT else c.name: c.error for c in failed}
        wrong = {}
        for index, node in enumerate(graph.nodes):
            if node.op in ("weight", "input"):
                given = (
                    self.weights[node.args[0]] if node.op == "weight" else slots[node.args[0]].name
                )
                if given in errors:
                    wrong[index] = errors[given]
        for index in reversed(graph.computed()):
            if found := [wrong[read] for read in graph.nodes[index].reads() if read in wrong]:
                finding = divergence(describe_node(graph, index), max(found))
                return [f"the values agree; in the backward pass {finding}"]
        return []


def lacks_gradients(trial: Trial, graph: Graph) -> bool:
    """A source that has gradients may stop them all, and a port's port inherits the note."""
    return NO_GRADIENTS in graph.notes and all(k in (OUTPUT, BUFFER) for k, _ in trial.expected)


def divergence(place: str, error: float) -> str:
    return f"the first node that diverges is {place}, by {error:.1e} of its scale"


def describe_node(graph: Graph, index: int) -> str:
    node, place = graph.nodes[index], graph.places()[index]
    return f"{node.op} in {place.module or 'the model itself'} (node {index})"


def notes_of(program: Program) -> list[str]:
    notes = [note for graph in program.graphs.values() for note in graph.notes]
    notes += [
        f"the port has no {mode} mode, because {why}" for mode, why in program.refusals.items()
    ]
    return list(dict.fromkeys(notes))
