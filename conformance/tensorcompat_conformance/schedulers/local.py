"""Runs jobs on this machine."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcompat.workers.client import Worker
from tensorcompat_conformance.native.run import NativeJobRun
from tensorcompat_conformance.report.results import Report
from tensorcompat_conformance.run.plan import Job, Plan
from tensorcompat_conformance.run.runner import Advance, JobRun


def job_run(plan: Plan, job: Job, workers: Sequence[Worker]) -> JobRun:
    return (NativeJobRun if plan.native else JobRun)(plan, job, workers)


def check(report: Report, plan: Plan, workers: Sequence[Worker], advance: Advance) -> None:
    """Fills `report` as it goes, so that an interrupted run keeps what it has found."""
    for job in plan.jobs():
        run = job_run(plan, job, workers)
        try:
            run.complete(advance)
        finally:
            report.absorb(run.report)
