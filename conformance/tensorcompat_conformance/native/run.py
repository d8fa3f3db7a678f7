"""A job of a native run. It keeps going after a failure, since one op often has several defects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tensorcompat.workers.client import Worker
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.generate.coverage import classes_of
from tensorcompat_conformance.generate.routes import CHECK_OF_ROUTE
from tensorcompat_conformance.native import edge_cases, failure_kinds, forks
from tensorcompat_conformance.native.trial import NativeTrial
from tensorcompat_conformance.oracle.verdicts import Verdict
from tensorcompat_conformance.run.plan import Job, Plan
from tensorcompat_conformance.run.runner import Advance, JobRun
from tensorcompat_conformance.run.trial import Trial

# In a shorter run, the aimed cases would be most of the work.
_SHORTEST_AIMED_RUN = 40
# How many crashes on cases that are alike end those cases. A worker takes a second to restart.
_CRASHES_ALIKE = {"fork": 3, "worker": 1}


class NativeJobRun(JobRun):
    # What is run next depends on each reply.
    runs_ahead = False

    def __init__(self, plan: Plan, job: Job, workers: Sequence[Worker]) -> None:
        super().__init__(plan, job, workers)
        self._crashes: Counter[tuple[object, ...]] = Counter()

    def complete(self, advance: Advance) -> None:
        super().complete(advance)
        if len(self.job.examples) >= _SHORTEST_AIMED_RUN:
            drawn_for = (self.job.op, self.plan.dtypes, f"{self.plan.seed}/{self.job.examples[0]}")
            for valid, draw in (
                (True, edge_cases.valid_examples),
                (False, edge_cases.invalid_examples),
            ):
                for example in draw(*drawn_for):
                    self._check(example, self.trial_of(example.case, valid=valid))

    def trial_of(self, case: Case, *, valid: bool) -> Trial:
        return NativeTrial(case, valid=valid)

    def is_open(self, trial: Trial, worker: Worker, route: str) -> bool:
        limit = _CRASHES_ALIKE["fork" if forks.can_fork(worker, trial.case.op) else "worker"]
        # A derivative means nothing if a lower order was left out.
        routes = trial.routes[: trial.routes.index(route) + 1]
        return not self._crashes or all(
            self._crashes[worker, lower, _likeness(trial)] < limit for lower in routes
        )

    def note_failure(self, trial: Trial, worker: Worker, route: str, verdict: Verdict) -> None:
        if trial.valid:
            super().note_failure(trial, worker, route, verdict)
        if verdict.outcome == "crash":
            self._crashes[worker, route, _likeness(trial)] += 1
        # One crash on a bad call settles its kind, unless a result is a finding too.
        settled = verdict.outcome == "timeout" or not edge_cases.must_be_refused(_reason(trial))
        if not trial.valid and verdict.outcome != "mismatch" and settled:
            self._crashes[worker, route, _likeness(trial)] += max(_CRASHES_ALIKE.values())

    def fault_of(self, worker: Worker, route: str, verdict: Verdict) -> tuple[str, ...]:
        return worker.backend, CHECK_OF_ROUTE[route], verdict.symptom, *sorted(verdict.traits)


def _reason(trial: Trial) -> str:
    return "" if trial.valid else str(trial.refusal.get("message", ""))


def _likeness(trial: Trial) -> object:
    """What a crash is put down to. More cases like it would cost time, and show nothing new."""
    assert isinstance(trial, NativeTrial)
    if not trial.valid:
        return trial.broken_rule
    case = trial.case
    suspects = failure_kinds.DEADLY & classes_of(case)
    # The ranks of ordinary operands choose the kernel, and the tracked ones its gradient.
    return suspects or (*(leaf.ndim for leaf in case.leaves[:2]), *case.wrt[:1])
