"""A job of programs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tensorcompat.workers.client import Worker
from tensorcompat_conformance.oracle.verdicts import Verdict
from tensorcompat_conformance.programs.generator import generate
from tensorcompat_conformance.programs.oracle import UnfairError
from tensorcompat_conformance.programs.program import Program, walk
from tensorcompat_conformance.programs.saved import ProgramReplay
from tensorcompat_conformance.programs.shrinking import shrink
from tensorcompat_conformance.programs.trial import ProgramTrial, routes_on
from tensorcompat_conformance.report.results import Cell, Finding, Report, versions_of
from tensorcompat_conformance.run.plan import PROGRAMS, Job, Plan
from tensorcompat_conformance.run.runner import Advance

# Shrinking stops when its trials have cost this much. Most cost 1; these restart the worker.
_SHRINK_BUDGET = 150
_COSTS = {"crash": 15, "timeout": 150}
# float32 is the one float that every backend has.
_DTYPE_CYCLE = ("float32", "float32", "float32", "float32", "float64")
_LONG_AXIS = 256


class ProgramJobRun:
    def __init__(self, plan: Plan, job: Job, workers: Sequence[Worker]) -> None:
        self.plan, self.job, self.workers = plan, job, list(workers)
        self.report = Report(plan.seed, plan.examples, backends=versions_of(workers))

    def complete(self, advance: Advance) -> None:
        dtypes = [dtype for dtype in _DTYPE_CYCLE if dtype in self.plan.dtypes]
        for number in self.job.examples:
            program = generate(self.plan.seed, number, dtypes[number % len(dtypes)], self.plan.ops)
            coverage = self.report.coverage.setdefault(PROGRAMS, Counter())
            try:
                trial = ProgramTrial(program)
            except UnfairError:
                coverage["not compared"] += 1
            else:
                coverage.update(_classes_of(program))
                self._check(trial)
            advance(PROGRAMS, 1)

    def _check(self, trial: ProgramTrial) -> None:
        dtype = trial.program.dtype
        cells = {x: self.report.cell(PROGRAMS, x.backend, dtype, "gradient") for x in self.workers}
        for worker, cell in cells.items():
            if dtype not in worker.info["dtypes"]:
                cell.reason = f"{worker.backend} has no {dtype}"
        for route in ("backward", "vjp"):
            ready = [
                worker
                for worker, cell in cells.items()
                if route in routes_on(worker) and not (cell.reason or cell.failed)
            ]
            for worker in ready:
                trial.start(worker, route)
            for worker, verdict in [(worker, trial.verdict(worker)) for worker in ready]:
                cells[worker].count(verdict)
                self.report.compared[cells[worker].place] += verdict.compared
                if verdict.failed:
                    self._explain(cells[worker], trial, worker, route, verdict)

    def _explain(
        self, cell: Cell, trial: ProgramTrial, worker: Worker, route: str, verdict: Verdict
    ) -> None:
        """Adds the finding to its cell, even if Ctrl-C comes while it is being shrunk."""
        cost = 0

        def fails(program: Program) -> bool:
            nonlocal cost, trial, verdict
            try:
                smaller = ProgramTrial(program)
            except Exception:  # Most edits leave shapes that do not fit.
                return False
            again = smaller.run(worker, route)
            cost += _COSTS.get(again.outcome, 1)
            if again.explains(verdict):
                trial, verdict = smaller, again
            return trial is smaller

        # One fault tends to fail both dtypes.
        others = (x for x in self.report.failures if x.backend == worker.backend and x is not cell)
        shrinks = self.plan.shrink and not any(others)
        try:
            if shrinks:
                shrink(trial.program, fails, lambda: cost >= _SHRINK_BUDGET)
        finally:
            device, timeout = worker.info["device"], self.plan.timeout
            case = ProgramReplay(trial.program, worker.backend, route, device, timeout).saved()
            cell.add(Finding(verdict, trial.script(route, worker), case, shrinks))


def _classes_of(program: Program) -> set[str]:
    nodes = list(walk(program.nodes))
    uses = Counter(name for node in nodes for name in node.operands)
    found = {
        "shared weight": any(uses[leaf.name] > 1 for leaf in program.weights),
        "long axis": any(size > _LONG_AXIS for leaf in program.leaves for size in leaf.shape),
    }
    return {name for name, reached in found.items() if reached} | {node.op for node in nodes}
