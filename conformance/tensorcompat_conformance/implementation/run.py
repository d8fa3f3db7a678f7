"""A job that checks one function on one backend."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from tensorcompat.core.errors import ArgumentError
from tensorcompat.workers.client import Worker
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.generate.case_stream import CaseStream, Example, random_examples
from tensorcompat_conformance.generate.catalog import catalog
from tensorcompat_conformance.generate.draw import Arguments, Draw
from tensorcompat_conformance.generate.required_inputs import balanced
from tensorcompat_conformance.generate.routes import CHECK_OF_ROUTE
from tensorcompat_conformance.implementation import signatures
from tensorcompat_conformance.implementation.probes import Target
from tensorcompat_conformance.implementation.trial import Implementation, ImplementationTrial
from tensorcompat_conformance.run.plan import Job, Plan
from tensorcompat_conformance.run.runner import Advance, JobRun, rounds
from tensorcompat_conformance.run.trial import Trial

# How many calls are drawn, at most, for each that suits the function.
_ATTEMPTS = 20
# A dtype is taken to be unsupported if so many calls all raise.
_TRIES_OF_A_DTYPE = 8
_RANDOM_CALLS = 6
_MOST_REASONS = 3


@dataclass(frozen=True)
class _Stream(CaseStream):
    """It runs without Hypothesis, whose settings a user's own tests may rely on."""

    implementation: Implementation

    def examples(self) -> list[Example]:
        keys = (f"{self.seed}/{attempt}".encode() for attempt in range(_ATTEMPTS * self.count))
        drawn = (self.example(hashlib.shake_128(key).digest(256)) for key in keys)
        return list(islice((x for x in drawn if self.implementation.takes(x.case)), self.count))


class ImplementationRun(JobRun):
    def __init__(self, plan: Plan, job: Job, worker: Worker, target: Target) -> None:
        super().__init__(plan, job, [worker])
        self._worker, self._target = worker, target
        # For each dtype and check, how often the function declined a call for each reason.
        self._declined: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)

    def complete(self, advance: Advance) -> None:
        op, backend = self.job.op, self._worker.backend
        dtypes = [dtype for dtype in catalog()[op].dtypes if dtype in self.plan.dtypes]
        if self._target is None and op not in self._worker.info["native_calls"]:
            # That says nothing of whether the framework has the op.
            self._give_up(dict.fromkeys(dtypes, f"{backend} lists no native call for {op}"))
            advance(op, len(self.job.examples))
            return
        self._implementation = Implementation.load(self._worker, self._target, op)
        lacking = {
            x: f"{backend} has no {x}" for x in dtypes if x not in self._worker.info["dtypes"]
        }
        refused = self._refused([dtype for dtype in dtypes if dtype not in lacking])
        self._give_up(lacking | refused)
        if usable := [dtype for dtype in dtypes if dtype not in lacking | refused]:
            for examples in rounds(balanced(self._stream(usable, len(self.job.examples)))):
                self._check_all(examples, advance, valid=True)
            self._check_draws(usable, advance)
        for (dtype, check), reasons in self._declined.items():
            cell = self.report.cell(op, backend, dtype, check)
            cell.reason = "" if cell.cases else next(iter(reasons))
        if self._target is not None:
            self._sum_up(lacking | refused if self.plan.requires_dtypes else refused)

    def trial_of(self, case: Case, *, valid: bool) -> ImplementationTrial:
        return ImplementationTrial(case, self._implementation)

    def _check(self, example: Example, trial: Trial) -> None:
        super()._check(example, trial)
        assert isinstance(trial, ImplementationTrial)
        for route, reason in trial.declined.items():
            self._declined[trial.case.dtype, CHECK_OF_ROUTE[route]][reason] += 1

    def _check_draws(self, dtypes: Sequence[str], advance: Advance) -> None:
        drawn = random_examples(self.job.op, dtypes, _RANDOM_CALLS, str(self.plan.seed))
        taken = [x for x in drawn if self._implementation.takes(x.case)]
        self._check_all(taken, lambda op, _: advance(op, 0), valid=True)
        if drawn and not taken and self._target is not None:
            self.report.notes.append("Not checked: random draws, which need the missing arguments.")

    def _stream(self, dtypes: Sequence[str], count: int) -> CaseStream:
        op, left_out = self.job.op, self._implementation.left_out

        def generator(draw: Draw) -> Arguments:
            return signatures.without(op, catalog()[op].valid(draw), left_out)

        seed = f"{self.plan.seed}/{self.job.examples.start}/{op}"
        return _Stream(op, generator, dtypes, count, seed, self._implementation)

    def _refused(self, dtypes: Sequence[str]) -> dict[str, str]:
        """The dtypes that the function does not take, with its reasons. It must take some."""
        if self.plan.requires_dtypes or len(dtypes) < 2:
            return {}
        found: dict[str, str] = {}
        for dtype in dtypes:
            reason = ""
            for case in self._stream([dtype], _TRIES_OF_A_DTYPE).cases():
                trial = self.trial_of(case, valid=True)
                if not trial.fits(self._worker):
                    continue
                verdict = trial.run({self._worker: ["value"]}).get((self._worker, "value"))
                if verdict is not None and verdict.outcome in ("crash", "timeout"):
                    return {}
                if verdict is not None and verdict.symptom != "raises":
                    break
                reason = reason or (verdict.detail if verdict else trial.declined.get("value", ""))
            else:
                found |= {dtype: " ".join(reason.split())[:200]} if reason else {}
        return found if len(found) < len(dtypes) else {}

    def _give_up(self, reasons: dict[str, str]) -> None:
        for dtype, reason in reasons.items():
            self.report.cell(self.job.op, self._worker.backend, dtype, "value").reason = reason

    def _sum_up(self, refused: dict[str, str]) -> None:
        """Says what was not checked, which a pass would otherwise hide."""
        op, backend, cells = self.job.op, self._worker.backend, self.report.cells.values()
        if not any(cell.cases for cell in cells):
            reason = next((cell.reason for cell in cells), "no valid call suits it")
            raise ArgumentError(f"the function was compared with {op} on no call: {reason}")
        notes = self.report.notes
        for name in self._implementation.left_out:
            kept = "for the last axis" if signatures.is_required(op, name) else "at its default"
            notes.append(f"The function takes no {name}, so that was checked only {kept}.")
        notes += [f"Not checked in {x} on {backend}: {reason}" for x, reason in refused.items()]
        for check in ("value", "gradient", "distribution"):
            found = (reasons for (_, of), reasons in self._declined.items() if of == check)
            counts = sum(found, Counter[str]()).most_common()
            if others := sum(count for _, count in counts[_MOST_REASONS:]):
                counts[_MOST_REASONS:] = [("other reasons", others)]
            for reason, count in counts:
                notes.append(f"Not checked on {backend}: the {check} of {count} calls: {reason}")
