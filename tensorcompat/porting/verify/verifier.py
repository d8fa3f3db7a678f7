"""Runs a port through the trials of its model, on one backend."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from tensorcompat.core import plugins
from tensorcompat.core.backend import Array, Backend
from tensorcompat.core.errors import Error
from tensorcompat.core.interrupts import interruptible
from tensorcompat.ir.graph import MODULE, RECOMPUTE, Node, Ref
from tensorcompat.ir.program import Program, Weight, first_names
from tensorcompat.porting import ported_module
from tensorcompat.porting.source.interface import Call, Examples, Subject
from tensorcompat.porting.source.seeded_random import giving
from tensorcompat.porting.verify import locate
from tensorcompat.porting.verify.nodes import node_cases
from tensorcompat.porting.verify.noise import Nudge
from tensorcompat.porting.verify.probes import probe
from tensorcompat.porting.verify.reference import Reference, placed
from tensorcompat.porting.verify.report import Progress, Report, report_on, silent
from tensorcompat.porting.verify.results import Results, Sketch
from tensorcompat.porting.verify.run_once import (
    BUFFER,
    NODE,
    NODE_GRADIENT,
    OUTPUT,
    Observation,
    observe,
    recording,
)
from tensorcompat.porting.verify.tolerances import (
    END_TO_END,
    FLOAT64,
    Comparison,
    all_ok,
    compare,
    compare_with_noise,
)
from tensorcompat.porting.verify.trials import Trial

# The sketches of nodes are kept in float32.
_LOCATED = 1e-6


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
        report = report_on(self.backend.name, self.program, self.weights, trials)
        report._tried = [trial.label for trial in trials]
        # Fresh inputs come first, since they tell best where a fault lies.
        for trial in sorted(trials, key=lambda trial: not trial.recipes):
            progress(f"Verifying on {self.backend.name}: {trial.label}")
            try:
                self._check(trial, report)
            except Error as error:
                report._findings.append(f"it cannot run ({trial.label}): {error}")
        return report

    def call(self, trial: Trial) -> Call:
        return trial.call(self.examples, self.weights, self.program.graph(trial.mode))

    def _check(self, trial: Trial, report: Report) -> None:
        call, reference = self.call(trial), Reference(self.program.graph(trial.mode), self.weights)
        found = Results.of(self.observe(call, gradients=trial.has_gradients))
        direct = compare(trial.label, trial.results, found, END_TO_END)
        if all_ok(direct) and not trial.recipes:
            report._comparisons += direct
            return
        own = check_reference(reference, trial, call, report)
        if own is None:
            return
        if trial.recipes:
            self._check_nodes(trial, call, report)
        if not all_ok(direct):
            followed = self._followed(trial, call, reference, own, found)
            # A running mean may be zero but for rounding, and its relative error then says nothing.
            drift = [c for c in direct if c.kind != BUFFER]
            report._drift += drift if all_ok(followed) and not all_ok(drift) else []
            direct = followed
        report._comparisons += direct
        _locate(reference, call, direct, report)

    @interruptible
    def observe(
        self, call: Call, program: Program | None = None, *, gradients: bool, backward: bool = True
    ) -> Observation:
        """Runs the port as its user would."""
        call.draws.restart()
        backend, own = self.backend, first_names(self.weights)
        other = {own[name]: Weight(x, own[name].role) for name, x in call.weights.items()}
        weights = {name: other.get(weight, weight) for name, weight in self.weights.items()}
        with backend.mode(backend.modes[0]), recording(backend), giving(call.draws):
            host = ported_module.build(program or self.program, weights, backend.name, call.mode)
            subject = Subject(host, lambda: ported_module.tensors_of(host))
            return observe(subject, call, backend, weights, gradients=gradients, backward=backward)

    def _check_nodes(self, trial: Trial, call: Call, report: Report) -> None:
        backend, graph = self.backend, self.program.graph(trial.mode)
        places, failed = graph.places(), []
        probed: set[Hashable] = set()
        for usual in node_cases(graph, self.weights, call, ported_module.only_float(backend)):
            for case in filter(None, (usual, probe(usual, probed))):
                with placed(places[case.index].module):
                    comparisons = case.compare(case.run(backend), trial.label)
                report._comparisons += comparisons
                failed += [(case.place, c) for c in comparisons if not c.ok]
        if failed and not report._findings:
            place, first = min(failed, key=lambda pair: not pair[1].is_value)
            report._findings.append(
                locate.divergence(place, first.error, backward=not first.is_value)
            )

    def _followed(
        self, trial: Trial, call: Call, reference: Reference, own: Results, found: Results
    ) -> list[Comparison]:
        """Compares `found` with a reference that goes on from the port's own value of each node.

        A ReLU that rounding has flipped is then flipped in both, and a tie is broken alike.
        """
        nodes = [int(name) for kind, name in own.sketches if kind == NODE]
        values = self._values(call, nodes, gradients=trial.has_gradients)
        is_float32 = bool(ported_module.only_float(self.backend)) or reference.is_float32(call)

        def follow(index: int, result: Array) -> Array | None:
            return values[index] if values[index].shape == result.shape else None

        def rerun(nudge: Nudge | None) -> Results:
            return reference.run(
                call,
                nudge,
                gradients=trial.has_gradients,
                as_float32=is_float32,
                follow=follow,
                sketches=[NODE],
            )

        sketches = {(NODE, str(index)): Sketch.of(array) for index, array in values.items()}
        found = replace(found, sketches=found.sketches | sketches)
        return compare_with_noise(trial.label, rerun(None), found, END_TO_END, rerun)

    def _values(self, call: Call, nodes: Sequence[int], *, gradients: bool) -> dict[int, Array]:
        """The port's results of these nodes. A recompute region would not keep them."""
        graph = self.program.graph(call.mode)
        kept = [
            Node(MODULE, ("", ""), blocks=node.blocks) if node.op == RECOMPUTE else node
            for node in graph.nodes
        ]
        watched = replace(graph, nodes=kept, outputs=(graph.outputs, [*map(Ref, nodes)]))
        program = Program(self.program.signature, dict.fromkeys(self.program.graphs, watched))
        found = self.observe(call, program, gradients=gradients, backward=False)
        outputs = [x for (kind, _), x in found.items() if kind == OUTPUT]
        return dict(zip(nodes, outputs[len(outputs) - len(nodes) :], strict=True))


def check_reference(
    reference: Reference, trial: Trial, call: Call, report: Report
) -> Results | None:
    """The reference's results, if they are what they were at capture. Otherwise it reports them."""
    precision = FLOAT64 if trial.agreement else END_TO_END
    as_float32 = precision is END_TO_END and reference.is_float32(call)
    run = functools.partial(
        reference.run, call, gradients=trial.has_gradients, as_float32=as_float32
    )
    own = run(sketches=[NODE])
    comparisons = compare_with_noise(trial.label, trial.results, own, precision, run, trial.noise)
    if all_ok(comparisons):
        # The reader must learn where this check was blunt.
        report._comparisons += [c for c in comparisons if c.is_noise]
        return own
    report._comparisons += comparisons
    if not report._findings:
        graph, tolerance = reference.graph, max(_LOCATED, precision.values)
        wrong = locate.differing_nodes(graph, trial.nodes, own, NODE, tolerance)
        if wrong and not all_ok(c for c in comparisons if c.is_value):
            place = locate.describe_node(graph, min(wrong))
            report._findings.append(locate.divergence(place, wrong[min(wrong)]))
        elif len(trial.node_gradients):
            own = run(sketches=[NODE_GRADIENT])
            wrong = locate.differing_nodes(
                graph, trial.node_gradients, own, NODE_GRADIENT, tolerance
            )
            _locate(reference, call, comparisons, report, wrong)
        else:
            _locate(reference, call, comparisons, report)
    return None


def _locate(
    reference: Reference,
    call: Call,
    comparisons: Sequence[Comparison],
    report: Report,
    wrong_gradients: Mapping[int, float] = {},
) -> None:
    if not report._findings:
        report._findings += locate.first_divergence(
            reference.graph, call.signature, reference.weights, comparisons, wrong_gradients
        )
