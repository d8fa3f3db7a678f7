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
# A bad call with larger numbers than this might really take all memory.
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
# Two errors are one if they begin alike, but for their numbers, dtypes and lists.
_PARTICULARS = re.compile(r"\([^()]*\)|\[.*?\]|-?\d+|k?(float|double|int|long|bool)\w*", re.I)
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
        return self.valid or all(size <= _LARGEST_NUMBER for size in sizes)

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
        classes = classes_of(self.case) if self.valid else set()
        traits = frozenset(_TRAITS[name] for name in classes if name in _TRAITS)
        if verdict.symptom == "raises":
            words = _PARTICULARS.sub("", verdict.detail).split()[:_TELLING_WORDS]
            return replace(verdict, symptom=" ".join(["raises", *words[1:]]), traits=traits)
        return replace(verdict, traits=traits)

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
        if trial.valid and classes_of(trial.case) & self._deadly[worker]:
            return False
        return self._crashes[worker, route] < _CRASHES_PER_CHECK and (
            not trial.valid or self._crashes[worker, "value"] < _CRASHES_PER_CHECK
        )

    def note_failure(self, trial: Trial, worker: Worker, route: str, verdict: Verdict) -> None:
        super().note_failure(trial, worker, route, verdict)
        if verdict.outcome == "crash":
            # These two explain most crashes, and would hide the op's other defects.
            suspects = classes_of(trial.case) & {"empty", "0-d"} if trial.valid else set()
            self._deadly[worker] |= suspects
            self._crashes[worker, route] += not suspects

    def fault_of(self, worker: Worker, route: str, verdict: Verdict) -> tuple[str, ...]:
        return worker.backend, CHECK_OF_ROUTE[route], verdict.symptom, *sorted(verdict.traits)
