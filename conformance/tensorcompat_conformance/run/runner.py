"""Runs one job on workers, and fills its report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from tensorcompat.core.dtypes import HALVES
from tensorcompat.workers.client import Worker
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.generate.case_stream import (
    Example,
    invalid_examples,
    random_examples,
    valid_cases,
)
from tensorcompat_conformance.generate.coverage import classes_of
from tensorcompat_conformance.generate.required_inputs import balanced
from tensorcompat_conformance.generate.routes import CHECK_OF_ROUTE, without_backward
from tensorcompat_conformance.generate.shrinking import shrink
from tensorcompat_conformance.oracle.verdicts import Verdict
from tensorcompat_conformance.report.results import Cell, Finding, Report, versions_of
from tensorcompat_conformance.report.saved import Replay
from tensorcompat_conformance.run.plan import Job, Plan
from tensorcompat_conformance.run.trial import Orders, Trial, run_ahead

# Is told the op, and how many more of its examples are done.
Advance = Callable[[str, int], None]

# Each batch of valid calls is followed by some of each kind of invalid call.
_BATCH_SIZE = 100
_INVALID_EXAMPLES = 3
# A random op gets one call that draws many numbers, and another for so many valid calls.
_EXAMPLES_PER_RANDOM = 16
# The first round is short, since a backend that is plainly wrong needs no more.
_FIRST_ROUND, _LATER_ROUNDS = 6, 24
# With `rotates_routes`, a case of more primitives than this takes one derivative route.
_STEPS = 8
# Shrinking stops when its trials have cost this much. Most cost 1; these restart the worker.
_SHRINK_BUDGET = 100
_COSTS = {"crash": 34, "timeout": 100}


class JobRun:
    """One job. It sees no other job's results, so it gives the same wherever it runs."""

    # Whether the workers get a round of cases at once. The report is the same either way.
    runs_ahead = True

    def __init__(self, plan: Plan, job: Job, workers: Sequence[Worker]) -> None:
        self.plan, self.job, self.workers = plan, job, list(workers)
        self.report = Report(plan.seed, plan.examples, backends=versions_of(workers))
        self._faults: set[tuple[str, ...]] = set()

    def complete(self, advance: Advance) -> None:
        op, dtypes = self.job.op, self.plan.dtypes
        for start in self.job.examples[::_BATCH_SIZE]:
            count = min(_BATCH_SIZE, self.job.examples.stop - start)
            seed = f"{self.plan.seed}/{start}"
            if (source := valid_cases(op, dtypes, count, seed)) is not None:
                for examples in rounds(balanced(source)):
                    self._check_all(examples, advance, valid=True)
            if not self.plan.native:
                randoms = random_examples(op, dtypes, 1 + count // _EXAMPLES_PER_RANDOM, seed)
                self._check_all(randoms, lambda op, _: advance(op, 0), valid=True)
            of_each_kind = min(_INVALID_EXAMPLES, 1 + count // 10)
            self._check_all(invalid_examples(op, dtypes, of_each_kind, seed), advance, valid=False)

    def _check_all(self, examples: Sequence[Example], advance: Advance, *, valid: bool) -> None:
        trials = [self.trial_of(example.case, valid=valid) for example in examples]
        if self.runs_ahead:
            # A large case is left to run on one worker after another, so their peaks do not add up.
            run_ahead({trial: self._orders(trial) for trial in trials if not trial.case.is_large()})
        for example, trial in zip(examples, trials, strict=True):
            self._check(example, trial)
            advance(self.job.op, int(valid))

    def _check(self, example: Example, trial: Trial) -> None:
        case = example.case
        if trial.valid:
            self.report.coverage.setdefault(case.op, Counter()).update(classes_of(case))
        for worker in self.workers:
            if (obstacle := trial.obstacle(worker)) is not None:
                for route in trial.routes:
                    self._cell(case, worker, route).reason = obstacle
                # Most backends lack these, and an op's other dtypes would show it as passed.
                note = f"Not checked in {case.dtype} on {worker.backend}, which has no such dtype."
                if case.dtype in HALVES and note not in self.report.notes:
                    self.report.notes.append(note)
        by_cell: dict[tuple[Worker, str], tuple[str, Verdict]] = {}
        orders = self._orders(trial)
        verdicts = trial.run(orders)
        self._count_elements(trial, orders, verdicts)
        for (worker, route), verdict in verdicts.items():
            _, rival = by_cell.setdefault((worker, CHECK_OF_ROUTE[route]), (route, verdict))
            if (verdict.failed, verdict.error) > (rival.failed, rival.error):
                by_cell[worker, CHECK_OF_ROUTE[route]] = route, verdict
        for (worker, _), (route, verdict) in by_cell.items():
            self._cell(case, worker, route).count(verdict)
            if verdict.failed:
                self.note_failure(trial, worker, route, verdict)
                self._explain(example, trial, worker, route, verdict)

    def _count_elements(
        self, trial: Trial, orders: Orders, verdicts: Mapping[tuple[Worker, str], Verdict]
    ) -> None:
        case = trial.case
        for worker, routes in orders.items():
            for route in (*routes, *trial.left_out()):
                verdict = verdicts.get((worker, route))
                compared = verdict.compared if verdict else 0
                place = (case.op, worker.backend, case.dtype, CHECK_OF_ROUTE[route])
                self.report.compared[place] += compared
                if trial.oracle is not None:
                    self.report.not_compared[place] += trial.oracle.elements(route) - compared

    def trial_of(self, case: Case, *, valid: bool) -> Trial:
        return Trial(case, valid=valid)

    def is_open(self, trial: Trial, worker: Worker, route: str) -> bool:
        """Whether the route is still worth running: a cell that has failed is settled."""
        place = (trial.case.op, worker.backend, trial.case.dtype, CHECK_OF_ROUTE[route])
        return place not in self.report.cells or not self.report.cells[place].failed

    def note_failure(self, trial: Trial, worker: Worker, route: str, verdict: Verdict) -> None:
        # The op would hang in cell after cell, for a minute each time.
        if verdict.outcome == "timeout":
            self.workers.remove(worker)

    def fault_of(self, worker: Worker, route: str, verdict: Verdict) -> tuple[str, ...]:
        """Failures that agree in this are taken for one fault, and only the first is shrunk."""
        return (worker.backend,)

    def _cell(self, case: Case, worker: Worker, route: str) -> Cell:
        return self.report.cell(case.op, worker.backend, case.dtype, CHECK_OF_ROUTE[route])

    def _routes(self, trial: Trial, worker: Worker) -> list[str]:
        routes = trial.routes_on(worker)
        if not (self.plan.rotates_routes and trial.oracle and trial.oracle.profile.steps > _STEPS):
            return routes
        derivatives = trial.routes[1:] or trial.routes
        chosen = derivatives[trial.case.seed % len(derivatives)]
        chosen = chosen if chosen in routes else without_backward(chosen)
        return [route for route in routes if route in ("value", chosen)]

    def _orders(self, trial: Trial) -> Orders:
        return {
            worker: [x for x in self._routes(trial, worker) if self.is_open(trial, worker, x)]
            for worker in self.workers
            if trial.obstacle(worker) is None and trial.fits(worker)
        }

    def _explain(
        self, example: Example, trial: Trial, worker: Worker, route: str, verdict: Verdict
    ) -> None:
        """Adds the finding to its cell, even if Ctrl-C comes while it is being shrunk."""
        cell = self._cell(trial.case, worker, route)
        earlier = frozenset(self._faults)
        self._faults.add(self.fault_of(worker, route, verdict))
        cost = 0

        def is_new() -> bool:
            return self.fault_of(worker, route, verdict) not in earlier

        def fails(case: Case) -> bool:
            nonlocal cost, trial, verdict
            smaller = self.trial_of(case, valid=trial.valid)
            if not smaller.fits(worker) or route not in smaller.routes_on(worker):
                return False
            again = smaller.run({worker: [route]}).get((worker, route)) or Verdict("pass")
            cost += _COSTS.get(again.outcome, 1)
            if again.explains(verdict):
                trial, verdict = smaller, again
            return trial is smaller

        try:
            if self.plan.shrink and is_new():
                source, choices, _ = example
                shrink(source, choices, fails, lambda: cost >= _SHRINK_BUDGET or not is_new())
        finally:
            self._faults.add(self.fault_of(worker, route, verdict))
            if is_new() or not cell.shows(verdict.symptom):
                device, plan = worker.info["device"], self.plan
                setting = (plan.native, device, plan.timeout, plan.implementation)
                call = Replay(trial.case, worker.backend, route, *setting)
                shrunk = plan.shrink and is_new()
                cell.add(Finding(verdict, trial.script(route, worker), call.saved(), shrunk))


def rounds(examples: Sequence[Example]) -> Iterator[Sequence[Example]]:
    yield examples[:_FIRST_ROUND]
    for start in range(_FIRST_ROUND, len(examples), _LATER_ROUNDS):
        yield examples[start : start + _LATER_ROUNDS]
