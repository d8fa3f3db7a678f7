"""Proves one mode's graph against its source, and makes the trials that verify it elsewhere."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tensorcompat.core import plugins
from tensorcompat.core.errors import Error, PortError
from tensorcompat.ir.builtins import SizeRefusedError
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.program import Program
from tensorcompat.porting.source import test_inputs
from tensorcompat.porting.source.interface import Call, Examples, Sizes
from tensorcompat.porting.verify import locate
from tensorcompat.porting.verify.check_source import Run, SourceCheck
from tensorcompat.porting.verify.reference import Reference
from tensorcompat.porting.verify.report import Progress, Report
from tensorcompat.porting.verify.results import Results
from tensorcompat.porting.verify.run_once import BUFFER, KINDS, NODE, NODE_GRADIENT, OUTPUT
from tensorcompat.porting.verify.run_source import SourceFailedError, SourceRunner
from tensorcompat.porting.verify.size_rules import other_sizes
from tensorcompat.porting.verify.tolerances import (
    ELEMENT,
    END_TO_END,
    Comparison,
    all_ok,
    compare,
    compare_with_noise,
    largest_difference,
    largest_error,
)
from tensorcompat.porting.verify.trials import Agreement, Trial
from tensorcompat.porting.verify.verifier import Verifier

_MOST_COMBINED = 3
# At a size of 1 many gradients cancel, so only an error as gross as this shows another branch.
_GROSS = 0.3


class DifferenceError(PortError):
    """The graph ran, and gave other results than the source."""


class CaptureCheck:
    def __init__(
        self,
        original: SourceRunner,
        examples: Examples,
        mode: str,
        graph: Graph,
        progress: Progress,
    ) -> None:
        self._original, self._examples, self._mode, self._graph = original, examples, mode, graph
        self._progress, source = progress, original.source
        program = Program(examples.signature, {mode: graph})
        self._verifier = Verifier(program, original.weights, examples, source.backend)
        self._reference = Reference(graph, original.weights, source.reference_backend)
        self._check = SourceCheck(
            lambda call, gradients: original.observe(call, gradients=gradients),
            self._reference,
            source.has_gradients,
            source.has_float64 and "float64" in plugins.load_backend(source.backend).dtypes,
        )
        self._last_run: Run | None = None
        self._has_example_trial = False

    def trials(self) -> list[Trial]:
        """On the example, and on fresh inputs and weights. PortError if either differs."""
        trials = []
        try:
            trials.append(self._example_trial())
            self._has_example_trial = True
        except SourceFailedError:
            # Batch norm, for one, may be unable to train on an example that serves to evaluate.
            if self._mode == self._original.source.mode:
                raise
        return [*trials, self._fresh_trial()]

    def repeats(self, mode: str) -> bool:
        """Whether the source gives in `mode` what it gave in the last trial."""
        assert self._last_run is not None
        call, in_float64, results = self._last_run
        found = self._check.run(replace(call, mode=mode), in_float64=in_float64).results
        return all_ok(compare(mode, results, found, END_TO_END))

    def least_sizes(self, fresh_trial: Trial) -> dict[str, int]:
        """A size of 1 broadcasts and is squeezed away, so a graph may hold for all others only."""
        example = self._examples.sizes
        least: dict[str, int] = {}
        proved: set[str] = set()
        for names in _combinations(example):
            if least.keys() & names:
                continue
            holds = self._holds_at_one(names, fresh_trial)
            if holds:
                proved.update(names)
            elif holds is not None:
                # The example's own sizes must stay allowed.
                if not (longer := [name for name in names if example[name] != 1]):
                    raise PortError(f"the source goes another way if {' and '.join(names)} is 1")
                least[longer[-1]] = 2
        return least | {name: 2 for name in example if example[name] > 1 and name not in proved}

    def _holds_at_one(self, names: Sequence[str], fresh_trial: Trial) -> bool | None:
        """None if that cannot be told, as when a rule of the graph refuses these sizes."""
        sizes = fresh_trial.sizes | dict.fromkeys(names, 1)
        # An example with varied values has proved its own sizes.
        is_varied = set(fresh_trial.recipes) <= {"blended", "shuffled"}
        if sizes == self._examples.sizes and self._has_example_trial and is_varied:
            return True
        call = self._examples.call(self._mode, sizes, fresh_trial.recipes)
        # Gradients cost little where all sizes are 1.
        gradients = len(names) == len(sizes) and self._original.source.has_gradients
        try:
            for own in (call, replace(call, defects=set())):
                expected = Results.of(self._original.observe(own, gradients=gradients))
                if own.defects == set():
                    break
                found = Results.of(self._verifier.observe(own, gradients=gradients))
                if all(map(_is_alike, compare("", expected, found, END_TO_END))) or all(
                    map(_is_alike, self._with_noise(own, expected, found, gradients=gradients))
                ):
                    return True
        except SourceFailedError:
            return None if self._runs(sizes) else True
        except SizeRefusedError:
            return None
        except Error:
            return False
        return False

    def _runs(self, sizes: Sizes) -> bool:
        try:
            self._verifier.observe(self._examples.call(self._mode, sizes), gradients=False)
        except Error:
            return False
        return True

    def _with_noise(
        self, call: Call, expected: Results, found: Results, *, gradients: bool
    ) -> list[Comparison]:
        """For the source and the port, both in their own dtype."""
        label = Trial(self._mode).label
        rerun = functools.partial(self._reference.run, call, gradients=gradients)
        return compare_with_noise(label, expected, found, END_TO_END, rerun)

    def _example_trial(self) -> Trial:
        trial = Trial(self._mode)
        self._progress(f"Comparing the graph with its source: {trial.label}")
        run = self._check.run(self._verifier.call(trial))
        try:
            own = self._check.graph_results(run.call, [] if run.in_float64 else [NODE])
            found = Results.of(self._verifier.observe(run.call, gradients=False))
        except Error as error:
            raise self._refusal(trial, [], [f"it cannot run ({trial.label}): {error}"]) from error
        run = self._prove(trial, run, own)
        # Users run both in their own dtype.
        usual = run.results.only([OUTPUT, BUFFER])
        if run.in_float64:
            usual = Results.of(self._original.observe(run.call, gradients=False))
        comparisons = self._with_noise(run.call, usual, found, gradients=False)
        if not all_ok(comparisons):
            if not all_ok(
                self._with_noise(run.call, own.only([OUTPUT, BUFFER]), found, gradients=False)
            ):
                raise self._refusal(trial, comparisons, [])
            moved = largest_error(comparisons, values=True)
            self._note(
                f"rounding moves the source's own results by {moved:.0e} of their scale in "
                f"{self._mode} mode; the port gives those that the source has in float64"
            )
        trial.results.outputs = usual.outputs
        for name, array in usual.outputs.items():
            if array.shape != own.outputs[name].shape:
                raise self._refusal(trial, [], [f"the shape of {name} depends on rounding"])
            trial.noise[ELEMENT, name] = largest_difference(own.outputs[name], array)
        return trial

    def _fresh_trial(self) -> Trial:
        failure: Error | None = None
        for sizes in other_sizes(self._graph, self._examples):
            *bold, cautious = self._fresh_trials(sizes)
            for trial in (*bold, cautious):
                self._progress(f"Comparing the graph with its source: {trial.label}")
                try:
                    run = self._check.run(self._verifier.call(trial))
                    # Inputs outside the source's domain would prove nothing.
                    outputs = run.results.outputs.values()
                    if trial is not cautious and any(np.isnan(x).any() for x in outputs):
                        continue
                    own = self._check.graph_results(run.call, [NODE, NODE_GRADIENT])
                except (SourceFailedError, SizeRefusedError) as error:
                    failure = failure or error
                    continue
                except Error as error:
                    raise PortError(
                        f"the port cannot run on fresh inputs {sizes}: {error}"
                    ) from error
                self._prove(trial, run, own)
                trial.nodes = locate.node_table(self._graph, own, NODE)
                trial.node_gradients = locate.node_table(self._graph, own, NODE_GRADIENT)
                return trial
        raise PortError(str(failure))

    def _fresh_trials(self, sizes: Sizes) -> Iterator[Trial]:
        """The boldest first, since the source may refuse some inputs or weights."""
        arrays, weights = self._examples.arrays, self._original.weights
        recipes, tiled = test_inputs.recipes_for(arrays, self._graph), ("tiled",) * len(arrays)
        special = test_inputs.special_indices(arrays, self._graph, weights)
        inputs = dict.fromkeys(
            [(recipes, special if any(special) else ()), (recipes, ()), (tiled, ())]
        )
        is_trained = any(weight.role == "trained" for weight in weights.values())
        for perturbs in dict.fromkeys([is_trained, False]):
            for own, indices in inputs:
                yield Trial(
                    self._mode, dict(sizes), own, indices, perturbs, has_separate_draws=True
                )

    def _prove(self, trial: Trial, run: Run, own: Results) -> Run:
        """Fills `trial` in. It gives the run of the source with which the graph agrees."""
        verdict = self._check.judge(trial.label, run, own, avoids_defects=True)
        if not verdict.ok:
            raise self._refusal(trial, verdict.comparisons, verdict.findings)
        for defect in sorted(verdict.run.call.defects or ()):
            self._note(f"the source hits a known defect, which the port does not have. {defect}")
        errors = (largest_error(verdict.comparisons, values=values) for values in (True, False))
        trial.agreement = Agreement("float64" if verdict.run.in_float64 else "float32", *errors)
        trial.results = Results(own.only(KINDS).sketches, numbers=run.results.numbers)
        trial.has_gradients = self._check.has_gradients
        self._last_run = verdict.run
        return verdict.run

    def _note(self, note: str) -> None:
        if note not in self._graph.notes:
            self._graph.notes.append(note)

    def _refusal(
        self, trial: Trial, comparisons: list[Comparison], findings: list[str]
    ) -> DifferenceError:
        source, notes = self._original.source, self._graph.notes
        report = Report(source.backend, comparisons, findings, notes, source.has_gradients)
        report._tried = [trial.label]
        return DifferenceError(str(report))


def _combinations(sizes: Sizes) -> list[tuple[str, ...]]:
    """The sizes to set to 1 together, fewest first. A rule may demand that some be equal."""
    counts = range(1, len(sizes) + 1) if len(sizes) <= _MOST_COMBINED else (1, len(sizes))
    found = [names for count in counts for names in itertools.combinations(sizes, count)]
    found += [tuple(name for name in sizes if sizes[name] == size) for size in sizes.values()]
    return sorted(dict.fromkeys(found), key=len)


def _is_alike(comparison: Comparison) -> bool:
    return comparison.ok or (not comparison.is_value and comparison.error < _GROSS)
