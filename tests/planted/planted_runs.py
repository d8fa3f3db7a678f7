"""Runs the suite against planted faults as cheaply as can be, for the tests and the benchmark."""

from planted_faults import FAULTS

from tensorcompat.cli.parser import DEFAULT_EXAMPLES
from tensorcompat_conformance.run.plan import Plan
from tensorcompat_conformance.run.runner import JobRun


class CaughtError(Exception):
    pass


def first_failure(worker, name, seed):
    """The cell in which a default run of the fault's op first fails, and the valid calls made."""
    worker.send("faulty_backend:plant", name=name)
    worker.receive()
    plan = Plan(ops=[FAULTS[name].op], seed=seed, examples=DEFAULT_EXAMPLES, shrink=False)
    (job,) = plan.jobs()
    run, calls = JobRun(plan, job, [worker]), 0

    def advance(op, count):
        nonlocal calls
        calls += count
        if run.report.failures:
            raise CaughtError

    try:
        run.complete(advance)
    except CaughtError:
        return max(run.report.failures, key=lambda cell: cell.check == "value"), calls
    return None, calls
