"""Proves one mode's graph against the original, on the original's own backend."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.core.errors import Error, PortError
from tensorcompat.ir.builtins import SizeRefusedError
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.program import Program
from tensorcompat.porting.source import test_inputs
from tensorcompat.porting.source.interface import Examples, Sizes
from tensorcompat.porting.verify import projections, tolerances
from tensorcompat.porting.verify.run_once import OUTPUT
from tensorcompat.porting.verify.run_source import SourceFailedError, SourceRunner
from tensorcompat.porting.verify.size_rules import other_sizes
from tensorcompat.porting.verify.tolerances import Comparison, Trial
from tensorcompat.porting.verify.verifier import Progress, Verifier, describe_node, divergence

_MOST_COMBINED = 3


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
        self._progress = progress
        self._recipes = test_inputs.recipes_for(examples.arrays, graph)
        program = Program(examples.signature, {mode: graph})
        self._verifier = Verifier(program, original.weights, examples, original.source.backend)

    def trials(self) -> list[Trial]:
        """On the example, and on fresh inputs of another size. PortError if either differs."""
        self._progress(f"Measuring the source in {self._mode} mode")
        trials = []
        try:
            trials.append(self._trial({}, ()))
        except SourceFailedError:
            # Batch norm, for one, may be unable to train on an example that serves to evaluate.
            if self._mode == self._original.source.mode:
                raise
        trials.append(self._fresh_trial())
        tolerances.relate(trials)
        report = self._verifier.verify(trials, self._progress)
        if not report.ok:
            failed = {c.trial for c in report._comparisons if c.is_value and not c.ok}
            for trial in [trial for trial in trials if trial.label in failed][:1]:
                report._findings += self._first_wrong_module(trial)
            raise DifferenceError(str(report))
        for trial in trials:
            if not len(trial.nodes):
                trial.nodes = self._verifier.node_sketches(trial)
        return trials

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
        # Gradients cost little where all sizes are 1, and noise matters only after a difference.
        gradients = len(names) == len(sizes)
        try:
            for noise in (False, True):
                trial = self._trial(sizes, fresh_trial.recipes, gradients=gradients, noise=noise)
                if all(map(_is_alike, self._verifier.compare(trial, gradients=gradients))):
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
            self._verifier.node_sketches(Trial(self._mode, dict(sizes), (), {}))
        except Error:
            return False
        return True

    def _trial(self, sizes: Sizes, recipes: Sequence[str], **options: bool) -> Trial:
        return self._original.trial(
            self._examples, self._mode, sizes, recipes, self._recipes, **options
        )

    def _fresh_trial(self) -> Trial:
        failure: Error | None = None
        for sizes in other_sizes(self._graph, self._examples):
            for recipes in dict.fromkeys([self._recipes, ("tiled",) * len(self._recipes)]):
                try:
                    trial = self._trial(sizes, recipes)
                    if _has_nan(trial) and set(recipes) != {"tiled"}:
                        continue
                    trial.nodes = self._verifier.node_sketches(trial)
                    return trial
                except (SourceFailedError, SizeRefusedError) as error:
                    failure = failure or error
                except Error as error:
                    raise PortError(
                        f"the port cannot run on fresh inputs {sizes}: {error}"
                    ) from error
        raise PortError(str(failure))

    def _first_wrong_module(self, trial: Trial) -> list[str]:
        """Finds the first of the source's intermediate results that no node of the graph gives."""
        seen: list[tuple[str, Array]] = []

        def watch(module: str, array: Array) -> None:
            seen.append((module, projections.sketch(array)))

        call = self._verifier.call(trial)
        self._original.observe(replace(call, watch=watch), gradients=False)
        given = [*call.arrays, *(weight.array for weight in self._original.weights.values())]
        made = [*self._verifier.node_sketches(trial), *map(projections.sketch, given)]
        for module, expected in seen:
            error = min(tolerances.node_error(sketch, expected) for sketch in made)
            if error > tolerances.OUTPUT_TOLERANCE:
                places = self._graph.places()
                own = [at for at in self._graph.computed() if places[at].module == module]
                place = (
                    describe_node(self._graph, own[-1]) if own else f"in {module or 'the model'}"
                )
                return [divergence(place, error)]
        return []


def _combinations(sizes: Sizes) -> list[tuple[str, ...]]:
    """The sizes to set to 1 together, fewest first. A rule may demand that some be equal."""
    counts = range(1, len(sizes) + 1) if len(sizes) <= _MOST_COMBINED else (1, len(sizes))
    found = [names for count in counts for names in itertools.combinations(sizes, count)]
    found += [tuple(name for name in sizes if sizes[name] == size) for size in sizes.values()]
    return sorted(dict.fromkeys(found), key=len)


def _is_alike(comparison: Comparison) -> bool:
    """At a size of 1 many gradients cancel, so only a gross error in one shows another branch."""
    return comparison.ok or (
        not comparison.is_value and comparison.error < tolerances.GRADIENT_LIMIT
    )


def _has_nan(trial: Trial) -> bool:
    """Inputs outside the source's domain would prove nothing."""
    return any(
        np.isnan(trial.outputs[name]).any() for kind, name in trial.expected if kind == OUTPUT
    )
