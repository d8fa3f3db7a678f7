"""Compares a graph with a model that a framework runs: its source, or code that was written."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tensorcompat.core.backend import Array
from tensorcompat.core.errors import PortError
from tensorcompat.porting.source.interface import Call
from tensorcompat.porting.source.seeded_random import Draws, SeparateDraws
from tensorcompat.porting.verify import locate
from tensorcompat.porting.verify.intermediates import Intermediates
from tensorcompat.porting.verify.noise import Nudge
from tensorcompat.porting.verify.reference import Reference
from tensorcompat.porting.verify.results import Results
from tensorcompat.porting.verify.run_once import NODE, OUTPUT, Observation
from tensorcompat.porting.verify.tolerances import (
    END_TO_END,
    FLOAT32_CONSTANTS,
    FLOAT32_SOURCE,
    FLOAT64,
    Comparison,
    all_ok,
    compare,
    compare_with_noise,
    largest_error,
)

# A framework's backward pass may hold float32 constants, whose errors a model can magnify so far.
_MAGNIFIED_CONSTANTS = 1e-5


class Run(NamedTuple):
    """One of the source."""

    call: Call
    in_float64: bool
    results: Results


@dataclass
class Verdict:
    run: Run
    comparisons: list[Comparison]
    findings: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.findings and all_ok(self.comparisons)


@dataclass
class SourceCheck:
    # observe(call, gradients) runs the source, and names its results as the graph does.
    observe: Callable[[Call, bool], Observation]
    reference: Reference
    has_gradients: bool
    has_float64: bool
    # The buffers in which the source may differ.
    unchecked: Collection[str] = ()

    def run(self, call: Call, *, in_float64: bool = True) -> Run:
        """In float64, if the source can run so."""
        if in_float64 and self.has_float64:
            try:
                return Run(call, True, self._results(call.with_float64()))
            except PortError:
                pass
        run = Run(call, False, self._results(call))
        self.has_float64 &= not in_float64
        return run

    def graph_results(self, call: Call, sketches: Sequence[str] = (NODE,)) -> Results:
        return self.reference.run(call, gradients=self.has_gradients, sketches=sketches)

    def judge(self, label: str, run: Run, own: Results, *, avoids_defects: bool) -> Verdict:
        """`own` are the `graph_results`. A verdict's call tells which defects had to be avoided."""
        first = self._judged(label, run, own)
        if first.ok:
            return first
        calls = [run.call]
        if isinstance(run.call.draws, SeparateDraws) and self._repeats_a_size(run.call):
            # The source may draw in another order than its graph, or draw what it does not use.
            calls.append(replace(run.call, draws=Draws(run.call.draws.seed)))
        calls += [replace(call, defects=set()) for call in calls if avoids_defects]
        for call in calls[1:]:
            try:
                again = self.run(call, in_float64=run.in_float64)
            except PortError:
                break
            if call.defects == set():
                break
            shares = call.draws is not run.call.draws
            verdict = self._judged(label, again, self.graph_results(call) if shares else own)
            if verdict.ok:
                verdict.findings += self._merged_draws(call) if shares else []
                return verdict
        first.findings += self._located(first)
        return first

    def _results(self, call: Call) -> Results:
        return Results.of(self.observe(call, self.has_gradients)).without(self.unchecked)

    def _judged(self, label: str, run: Run, own: Results) -> Verdict:
        own = own.without(self.unchecked)
        if not run.in_float64:
            return self._in_float32(label, run, own)
        comparisons = compare(label, run.results, own, FLOAT64)
        if not all_ok(comparisons):
            rerun = functools.partial(self.reference.run, run.call, gradients=self.has_gradients)
            comparisons = compare_with_noise(label, run.results, own, FLOAT32_CONSTANTS, rerun)
        if not all_ok(comparisons):
            narrow = self.run(run.call, in_float64=False)
            if _depends_on_dtype(comparisons, own, run.results, narrow.results):
                return self._in_float32(label, narrow, own)
        return Verdict(run, comparisons)

    def _in_float32(self, label: str, run: Run, own: Results) -> Verdict:
        """Each tensor that the source shows is compared with its node.

        If errors have added up, the graph runs again, and goes on from each of these tensors.
        """
        seen, given = self._intermediates(run.call), self._given(run.call)

        def expected(found: Results) -> Results:
            return replace(run.results, sketches=seen.paired(found, given) | run.results.sketches)

        def rerun(nudge: Nudge | None) -> Results:
            return self.reference.run(
                run.call,
                nudge,
                gradients=self.has_gradients,
                as_float32=self.reference.is_float32(run.call),
                follow=seen.follow,
                sketches=[NODE],
            ).without(self.unchecked)

        comparisons = compare(label, expected(own), own, FLOAT32_SOURCE)
        if not all_ok(comparisons):
            own = rerun(None)
            comparisons = compare_with_noise(label, expected(own), own, FLOAT32_SOURCE, rerun)
        return Verdict(run, comparisons)

    def _intermediates(self, call: Call) -> Intermediates:
        seen = Intermediates()
        self.observe(replace(call, watch=seen.watch), False)
        return seen

    def _given(self, call: Call) -> list[Array]:
        weights = (weight.array for weight in self.reference.weights.values())
        constants = self.reference.graph.constants.values()
        return [*call.arrays, *call.weights.values(), *weights, *constants]

    def _located(self, verdict: Verdict) -> list[str]:
        graph, (call, in_float64, _) = self.reference.graph, verdict.run
        found = locate.first_divergence(
            graph, call.signature, self.reference.weights, verdict.comparisons
        )
        if found:
            return found
        seen = self._intermediates(call.with_float64() if in_float64 else call)
        tolerance = (FLOAT32_CONSTANTS if in_float64 else FLOAT32_SOURCE).values
        places = graph.places()
        for x, _, error in seen.nearest(self.graph_results(call), self._given(call)):
            if error > tolerance:
                inside = [at for at in graph.computed() if places[at].module == x.module]
                where = f"in {x.module or 'the model'}"
                place = locate.describe_node(graph, inside[-1]) if inside else where
                return [locate.divergence(place, error)]
        return []

    def _repeats_a_size(self, call: Call) -> bool:
        draws = SeparateDraws(call.draws.seed)
        self.observe(replace(call, draws=draws), False)
        return any(count > 1 for count in draws.counts.values())

    def _merged_draws(self, call: Call) -> list[str]:
        """Changes the source's draws one at a time. One of the graph's must have each effect."""

        def of_source(draws: Draws) -> Results:
            return Results.of(self.observe(replace(call, draws=draws), False)).only([OUTPUT])

        @functools.cache
        def of_graph(only: tuple[int, int]) -> Results:
            own = replace(call, draws=SeparateDraws(seed, only))
            return self.reference.run(own, gradients=False).only([OUTPUT])

        def distance(first: Results, second: Results) -> float:
            return max(c.error for c in compare("", first, second, END_TO_END))

        # No draw has a negative size, so these two runs only count.
        seed = call.draws.seed
        in_source, in_graph = (SeparateDraws(seed, (-1, 0)) for _ in range(2))
        usual = of_source(in_source)
        self.reference.run(replace(call, draws=in_graph), gradients=False)
        for size, count in in_source.counts.items():
            for turn in range(count if count > 1 else 0):
                changed = of_source(SeparateDraws(seed, (size, turn)))
                effect = distance(changed, usual)
                turns = sorted(range(in_graph.counts[size]), key=lambda own: abs(own - turn))
                allowed = max(effect / 10, END_TO_END.values)
                if effect > allowed and not any(
                    distance(changed, of_graph((size, own))) <= allowed for own in turns
                ):
                    return [
                        f"the source makes {count} independent draws of {size} random numbers, "
                        f"and the graph has none of its own for draw {turn + 1}"
                    ]
        return []


def _depends_on_dtype(
    comparisons: Sequence[Comparison], own: Results, wide: Results, narrow: Results
) -> bool:
    """Whether the graph is no further from the source in float64 than the source is from itself.

    Such a source reads its dtype, as for an `eps`, or keeps some steps in float32.
    """
    values = not all_ok(c for c in comparisons if c.is_value)
    error = largest_error((c for c in comparisons if not c.ok), values=values)
    itself, in_float32 = (
        largest_error(compare("", narrow, other, FLOAT64), values=values) for other in (wide, own)
    )
    # One flipped ReLU moves a gradient far, so that alone must not excuse one.
    return error <= 2 * itself and (
        values or error < _MAGNIFIED_CONSTANTS or in_float32 < error / 2
    )
