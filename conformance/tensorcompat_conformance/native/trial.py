"""Runs cases on the frameworks' own ops, and keeps going to find each way in which they fail."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tensorcompat import trees
from tensorcompat.backend import Array
from tensorcompat.workers.client import Worker, WorkerLostError
from tensorcompat_conformance import script
from tensorcompat_conformance.case import Case
from tensorcompat_conformance.coverage import classes_of
from tensorcompat_conformance.native import programs
from tensorcompat_conformance.plan import Job, Plan
from tensorcompat_conformance.report import MISSING
from tensorcompat_conformance.routes import CHECK_OF_ROUTE
from tensorcompat_conformance.runner import JobRun
from tensorcompat_conformance.trial import Orders, Trial
from tensorcompat_conformance.verdicts import Verdict

# A framework may take more calls than the definition does, but not a position out of range.
_MUST_REFUSE = ("each index must be from", "must stay within", "must not be 0 in a division")
# A bad call with larger numbers than this, or with a vast result, might really take all memory.
_LARGEST_NUMBER = 10**5
# A worker takes seconds to restart, so a check ends after this many crashes.
_CRASHES_PER_CHECK = 3
# The trait that each unusual class of input gives a finding.
_TRAITS = {
    **{name: name for name in ("empty", "NaN", "infinities", "long reduction", "high rank")},
    **{name: name for name in ("large mean", "large integers", "integers", "bools")},
    **dict.fromkeys(("wide", "large", "huge"), "large"),
    **dict.fromkeys(("tiny", "minute"), "tiny"),
}
_DEADLY = ("empty", "0-d", "high rank")
# Two errors are one if they begin alike, but for their numbers, dtypes, lists and paths.
_PARTICULARS = re.compile(
    r"/\S+|\([^()]*\)|\[.*?\]|-?\d+|\bk?(float|double|int|long|bool)\d*\b", re.I
)
_TELLING_WORDS = 9

_REFUSAL = """\
try:
{program}
except Exception as error:
    print("refused:", error)
else:
    raise AssertionError(f"a bad call gave {{results}}")"""


class NativeTrial(Trial):
    function = f"{programs.__name__}:{programs.execute.__name__}"

    def __init__(self, case: Case, *, valid: bool) -> None:
        super().__init__(replace(case, extra_route="backward_of_vjp"), valid=valid)

    def obstacle(self, worker: Worker) -> str | None:
        op, backend = self.case.op, worker.backend
        found = programs.counterpart(backend, op)
        if found is None or not _has(worker, found.path):
            return f"{MISSING}{backend} has no {op}"
        if backend == "nnabla" and self.case.dtype != "float32" and op != "one_hot":
            return "nnabla computes in float32"
        return super().obstacle(worker)

    def fits(self, worker: Worker) -> bool:
        case = self._on(worker).case
        if not super().fits(worker) or programs.call_of(case, worker.backend) is None:
            return False
        numbers = [x for x in trees.leaves([case.args, case.kwargs]) if type(x) in (int, float)]
        sizes = [*map(abs, numbers), *(max(leaf.shape, default=0) for leaf in case.leaves)]
        return self.valid or (
            all(size <= _LARGEST_NUMBER for size in sizes)
            and not self.broken_rule.startswith("a result of shape")
        )

    def routes_on(self, worker: Worker) -> list[str]:
        arrays = [*self.case.leaves, *(self.oracle.outputs if self.oracle else ())]
        routes = [route for route in self.routes if route != "vjp"]
        # The sums around the op would be what fails on these.
        if any(x.size == 0 or (x.ndim == 0 and worker.backend == "nnabla") for x in arrays):
            return routes[:2]
        return routes

    def run(self, orders: Orders) -> dict[tuple[Worker, str], Verdict]:
        """A derivative is tried only where all of lower order are right."""
        verdicts: dict[tuple[Worker, str], Verdict] = {}
        for worker, routes in orders.items():
            for route in routes:
                found = Trial.run(self._on(worker), {worker: [route]})
                verdicts |= {key: self._told_apart(verdict) for key, verdict in found.items()}
                if any(verdict.failed for verdict in found.values()):
                    break
        return verdicts

    def _told_apart(self, verdict: Verdict) -> Verdict:
        """One op often has several defects, which other messages and other inputs give away."""
        if not verdict.failed:
            return verdict
        if not self.valid:
            return replace(verdict, symptom=f"{verdict.symptom}: {self.broken_rule}")
        if verdict.symptom == "raises":
            message = verdict.detail.removeprefix("raised ")
            return replace(verdict, symptom=f"raises: {_gist(message)}")
        names = classes_of(self.case) & set(_DEADLY if verdict.outcome == "crash" else _TRAITS)
        return replace(verdict, traits=frozenset(_TRAITS.get(name, name) for name in names))

    @property
    def broken_rule(self) -> str:
        """Of an invalid call."""
        return _gist(self.refusal.get("message", "").partition(": ")[2].partition(";")[0])

    def script(self, route: str, worker: Worker) -> str:
        trial = self._on(worker)
        code = trial._program(worker).text(route, script.literal)
        if not self.valid:
            code = _REFUSAL.format(program="\n".join(f"    {line}" for line in code.splitlines()))
        elif trial.oracle and not trial.doubt(route) and trial.oracle.expected(route):
            code += "\n" + script.comparison(trial.oracle.expected(route) or [])
        return f"{script.used_imports(code)}\n{programs.IMPORTS[worker.backend]}\n\n{code}\n"

    def _on(self, worker: Worker) -> NativeTrial:
        """nnabla has no views, and the functions that would stand in for them have faults too."""
        viewed = any(layout != "plain" for layout in self.case.layouts)
        return self._without_views if viewed and worker.backend == "nnabla" else self

    @cached_property
    def _without_views(self) -> NativeTrial:
        leaves = [np.array(x, order="C") for x in self.case.viewed()]
        case = replace(self.case, leaves=leaves, layouts=["plain"] * len(leaves))
        return NativeTrial(case, valid=self.valid)

    def _program(self, worker: Worker) -> programs.Program:
        oracle = self.oracle
        known = (oracle.dtypes, oracle.cotangents, oracle.tangents) if oracle else ((), (), ())
        return programs.Program(self.case, worker.backend, worker.info["device"], *known)

    def request(self, worker: Worker, routes: Sequence[str]) -> dict[str, Any]:
        arrays: list[Array] = []

        def sent_along(array: Array) -> str:
            arrays.append(array)
            return f"arrays[{len(arrays) - 1}]"

        (route,) = routes
        return {"text": self._program(worker).text(route, sent_along), "arrays": arrays}

    def _judge(self, reply: Mapping[str, Any], route: str) -> Verdict | None:
        if self.valid:
            return super()._judge(reply, route)
        if "error" in reply:
            return Verdict("pass")
        reason = self.refusal.get("message", "")
        if any(words in reason for words in _MUST_REFUSE):
            return Verdict("mismatch", f"a bad call gave a result ({reason})", symptom="accepts")
        return None


def _gist(message: str) -> str:
    return " ".join(_PARTICULARS.sub("", message).split()[:_TELLING_WORDS])


def _has(worker: Worker, path: str) -> bool:
    for _ in range(2):  # An earlier call may have left the process about to die.
        try:
            request = {"text": f"{path}\nresults = []", "arrays": []}
            worker.send(NativeTrial.function, requests=[request])
            return "error" not in worker.receive()
        except WorkerLostError:
            continue
    return True


class NativeJobRun(JobRun):
    """A failure does not settle its cell, since one op often has several defects."""

    # What is run next depends on each reply.
    runs_ahead = False

    def __init__(self, plan: Plan, job: Job, workers: Sequence[Worker]) -> None:
        super().__init__(plan, job, workers)
        self._crashes: Counter[tuple[Worker, str]] = Counter()
        self._deadly: dict[Worker, set[str]] = {worker: set() for worker in workers}

    def trial_of(self, case: Case, *, valid: bool) -> Trial:
        return NativeTrial(case, valid=valid)

    def is_open(self, trial: Trial, worker: Worker, route: str) -> bool:
        if _suspects(trial) & self._deadly[worker]:
            return False
        return self._crashes[worker, route] < _CRASHES_PER_CHECK and (
            not trial.valid or self._crashes[worker, "value"] < _CRASHES_PER_CHECK
        )

    def note_failure(self, trial: Trial, worker: Worker, route: str, verdict: Verdict) -> None:
        super().note_failure(trial, worker, route, verdict)
        if verdict.outcome == "crash":
            self._deadly[worker] |= _suspects(trial)
            self._crashes[worker, route] += not _suspects(trial)

    def fault_of(self, worker: Worker, route: str, verdict: Verdict) -> tuple[str, ...]:
        return worker.backend, CHECK_OF_ROUTE[route], verdict.symptom, *sorted(verdict.traits)


def _suspects(trial: Trial) -> set[str]:
    """What a crash is put down to. More cases like it would only hide the op's other defects."""
    assert isinstance(trial, NativeTrial)
    return classes_of(trial.case) & set(_DEADLY) if trial.valid else {trial.broken_rule}
