"""Runs jobs on this machine."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcompat.workers.client import Worker
from tensorcompat_conformance.implementation.run import ImplementationRun
from tensorcompat_conformance.native.run import NativeJobRun
from tensorcompat_conformance.programs.run import ProgramJobRun
from tensorcompat_conformance.report.results import Report
from tensorcompat_conformance.run.plan import FRAMEWORKS, PROGRAMS, Job, Plan
from tensorcompat_conformance.run.runner import Advance, JobRun


def check(report: Report, plan: Plan, workers: Sequence[Worker], advance: Advance) -> None:
    for job in plan.jobs():
        run_job(report, plan, job, workers, advance)


def run_job(
    report: Report, plan: Plan, job: Job, workers: Sequence[Worker], advance: Advance
) -> None:
    """Fills `report` as it goes, so that an interrupted run keeps what it has found."""
    for position, run in enumerate(_runs(plan, job, workers)):
        try:
            # Each run goes through the same examples, which count once.
            run.complete(advance if position == 0 else lambda op, _: advance(op, 0))
        finally:
            report.absorb(run.report)


def _runs(plan: Plan, job: Job, workers: Sequence[Worker]) -> Sequence[JobRun | ProgramJobRun]:
    if job.op == PROGRAMS:
        return [ProgramJobRun(plan, job, workers)]
    if plan.implementation is not None:
        return [ImplementationRun(plan, job, worker, plan.implementation) for worker in workers]
    if not plan.native:
        return [JobRun(plan, job, workers)]
    built_in = [worker for worker in workers if worker.backend in FRAMEWORKS]
    outside = [ImplementationRun(plan, job, x, None) for x in workers if x not in built_in]
    return [NativeJobRun(plan, job, built_in), *outside] if built_in else outside
