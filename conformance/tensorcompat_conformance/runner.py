"""Checks ops on workers, and fills a report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tensorcompat.workers.client import Worker
from tensorcompat_conformance.case import Case
from tensorcompat_conformance.coverage import classes_of
from tensorcompat_conformance.generation import Source, invalid_sources, valid_source
from tensorcompat_conformance.report import Cell, Report
from tensorcompat_conformance.routes import CHECK_OF_ROUTE
from tensorcompat_conformance.script import reproducer
from tensorcompat_conformance.trial import Trial
from tensorcompat_conformance.verdicts import Verdict

# Cases are generated a batch at a time, so that memory does not grow with their number.
_BATCH_SIZE = 100
_INVALID_EXAMPLES = 3
# Trials that shrinking may use. After a crash or a hang, each can cost a restart of the worker.
_SHRINK_BUDGETS = {"mismatch": 100, "crash": 12, "timeout": 2}


@dataclass(frozen=True)
class Batch:
    op: str
    count: int
    seed: str
    dtypes: Sequence[str]


def batches(ops: Sequence[str], dtypes: Sequence[str], examples: int, seed: int) -> Iterator[Batch]:
    for op in ops:
        for start in range(0, examples, _BATCH_SIZE):
            yield Batch(op, min(_BATCH_SIZE, examples - start), f"{seed}/{start}", dtypes)


def check(
    report: Report,
    ops: Sequence[str],
    dtypes: Sequence[str],
    workers: Sequence[Worker],
    advance: Callable[[Batch], None] = lambda batch: None,
) -> None:
    """Fills `report` as it goes, so that an interrupted run keeps what it has found."""
    for worker in workers:
        report.backends[worker.backend] = {key: worker.info[key] for key in ("version", "python")}
    for batch in batches(ops, dtypes, report.examples, report.seed):
        source = valid_source(batch.op, batch.dtypes, batch.count, batch.seed)
        if source is not None:
            _check_source(report, source, workers, valid=True)
        for source in invalid_sources(batch.op, batch.dtypes, _INVALID_EXAMPLES, batch.seed):
            _check_source(report, source, workers, valid=False)
        advance(batch)


def _check_source(
    report: Report, source: Source, workers: Sequence[Worker], *, valid: bool
) -> None:
    for case in source.cases():
        if valid:
            report.coverage.setdefault(case.op, Counter()).update(classes_of(case))
        trial = Trial(case, valid=valid)
        plan = {worker: _open_routes(report, trial, worker) for worker in workers}
        by_cell: dict[tuple[Worker, str], tuple[str, Verdict]] = {}
        for (worker, route), verdict in trial.run(plan).items():
            _, rival = by_cell.setdefault((worker, CHECK_OF_ROUTE[route]), (route, verdict))
            if (verdict.failed, verdict.error) > (rival.failed, rival.error):
                by_cell[worker, CHECK_OF_ROUTE[route]] = route, verdict
        for (worker, _), (route, verdict) in by_cell.items():
            cell = _cell(report, case, worker, route)
            script = ""
            if verdict.failed:
                verdict, script = _explained(report, source, trial, worker, route, verdict)
            cell.absorb(cell.of(verdict, script))


def _cell(report: Report, case: Case, worker: Worker, route: str) -> Cell:
    return report.cell(case.op, worker.backend, case.dtype, CHECK_OF_ROUTE[route])


def _open_routes(report: Report, trial: Trial, worker: Worker) -> list[str]:
    """The routes that are still worth running: a cell that has failed is settled."""
    case = trial.case
    if case.dtype not in worker.info["dtypes"]:
        for route in trial.routes:
            _cell(report, case, worker, route).detail = f"{worker.backend} has no {case.dtype}"
    if not trial.fits(worker):
        return []
    place = (case.op, worker.backend, case.dtype)
    settled = {key[3] for key in _keys(place) if key in report.cells and report.cells[key].failed}
    return [route for route in trial.routes_on(worker) if CHECK_OF_ROUTE[route] not in settled]


def _keys(place: tuple[str, str, str]) -> list[tuple[str, str, str, str]]:
    return [(*place, check) for check in set(CHECK_OF_ROUTE.values())]


def _explained(
    report: Report, source: Source, trial: Trial, worker: Worker, route: str, verdict: Verdict
) -> tuple[Verdict, str]:
    """The verdict on the smallest case that fails in the same way, and its script."""

    def fails(case: Case) -> bool:
        smaller = Trial(case, valid=route != "invalid")
        if case.dtype != trial.case.dtype or not smaller.fits(worker):
            return False
        if route not in smaller.routes_on(worker):
            return False
        again = smaller.run({worker: [route]}).get((worker, route))
        return again is not None and again.outcome == verdict.outcome

    # One fault tends to fail many cells, so only the first of them is shrunk.
    if not any((cell.op, cell.backend) == (source.op, worker.backend) for cell in report.failures):
        case = source.shrink(trial.case, fails, _SHRINK_BUDGETS[verdict.outcome])
        smallest = Trial(case, valid=route != "invalid")
        again = smallest.run({worker: [route]}).get((worker, route))
        if again is not None and again.outcome == verdict.outcome:
            trial, verdict = smallest, again
    return verdict, reproducer(trial, route, worker.backend, worker.info["modes"])
