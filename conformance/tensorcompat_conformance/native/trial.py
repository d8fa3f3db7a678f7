"""Runs a case on the frameworks' own ops."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tensorcompat.core import trees
from tensorcompat.core.backend import Array
from tensorcompat.core.plugins import load_backend
from tensorcompat.core.tolerance import Expectation
from tensorcompat.workers.client import Worker, WorkerLostError
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.generate.coverage import classes_of
from tensorcompat_conformance.generate.routes import without_backward
from tensorcompat_conformance.native import edge_cases, failure_kinds, forks, programs
from tensorcompat_conformance.native.oracle import NativeOracle, NextOrderOracle
from tensorcompat_conformance.oracle import probes
from tensorcompat_conformance.oracle.expectations import Oracle
from tensorcompat_conformance.oracle.verdicts import Verdict, judge_results
from tensorcompat_conformance.report import script
from tensorcompat_conformance.report.results import MISSING
from tensorcompat_conformance.run.trial import Orders, Trial

# A bad call with larger numbers than this, or with a vast result, might really take all memory.
_LARGEST_NUMBER = 10**5
# Bad calls are small, so one that takes this many seconds hangs.
_BAD_CALL_TIMEOUT = 10.0
_RECOMPUTE, _SECOND = "backward_of_recompute", "backward_of_vjp"
_LAYOUT_TRAITS = {
    "transposed": "transposed",
    "channels last": "transposed",
    "offset": "sliced",
    "gapped": "sliced",
}

_REFUSAL = """\
try:
{program}
except Exception as error:
    print("refused:", error)
else:
    raise AssertionError(f"a bad call gave {{results}}")"""


class NativeTrial(Trial):
    oracle_type = NativeOracle

    def __init__(self, case: Case, *, valid: bool) -> None:
        super().__init__(replace(case, extra_route=_SECOND), valid=valid)
        left_out = ("vjp", *[_SECOND] * (edge_cases.FIRST_ORDER in case.labels))
        self.routes = [route for route in self.routes if route not in left_out]
        if "backward" in self.routes and case.extra_route == _RECOMPUTE:
            self.routes.append(_RECOMPUTE)
        # For each worker and route, the last way in which it was run.
        self._ways: dict[tuple[Worker, str], str] = {}

    def obstacle(self, worker: Worker) -> str | None:
        op, backend = self.case.op, worker.backend
        found = programs.counterpart(backend, op)
        places = [*([found.path] if found else []), *programs.usual_places(backend, op)]
        if (path := next((x for x in places if _has(worker, x)), None)) is None:
            return f"{MISSING}{backend} has no {op}"
        if found is None or found.write is None or path != found.path:
            return f"the suite has no call of {path}"
        if backend == "nnabla" and self.case.dtype != "float32" and op != "one_hot":
            return "nnabla computes in float32"
        return super().obstacle(worker)

    def fits(self, worker: Worker) -> bool:
        case = self._on(worker).case
        if not super().fits(worker) or programs.call_of(case, worker.backend) is None:
            return False
        if self.valid:
            # An aim may have moved the case out of the op's domain.
            return not (self.defect and edge_cases.AIMED in case.labels)
        numbers = [x for x in trees.leaves([case.args, case.kwargs]) if type(x) in (int, float)]
        sizes = [*map(abs, numbers), *(max(leaf.shape, default=0) for leaf in case.leaves)]
        small = all(size <= _LARGEST_NUMBER for size in sizes)
        return small and not self.broken_rule.startswith("a result of shape")

    def routes_on(self, worker: Worker) -> list[str]:
        arrays = [*self.case.leaves, *(self.oracle.outputs if self.oracle else ())]
        # The sums around the op would be what fails on these.
        ranks = range(int(worker.backend == "nnabla"), 8)
        summable = worker.backend == "torch" or all(x.size and x.ndim in ranks for x in arrays)
        return self.routes if summable else self.routes[:2]

    def run(self, orders: Orders) -> dict[tuple[Worker, str], Verdict]:
        """A route is tried only where all before it are right."""
        verdicts: dict[tuple[Worker, str], Verdict] = {}
        for worker, routes in orders.items():
            for route in routes:
                if (verdict := self._on(worker)._run_each_way(worker, route)) is not None:
                    verdicts[worker, route] = verdict
                    if verdict.failed:
                        break
        return verdicts

    def _run_each_way(self, worker: Worker, route: str) -> Verdict | None:
        worst = None
        for way in ("", *self._further_ways(worker, route)):
            self._ways[worker, route] = way
            if (verdict := self._attempt(worker, route, way)) is None:
                break
            if verdict.failed:
                return self._told_apart(verdict, worker, route, way)
            worst = verdict if worst is None or verdict.error > worst.error else worst
        return worst

    def _further_ways(self, worker: Worker, route: str) -> list[str]:
        """Other programs that must give the same. A failure of one has its name as a trait."""
        case, nnabla = self.case, worker.backend == "nnabla"
        outputs = self.oracle.outputs if self.oracle else ()
        ways = {
            ("value", programs.DETACHED): not nnabla
            and case.dtype == "float32"
            and "offset" in case.layouts,
            ("backward", programs.INTERMEDIATE): "same tensor twice" in case.labels,
            ("backward", programs.TRANSPOSED_COTANGENT): not nnabla
            and any(sum(size > 1 for size in out.shape) > 1 for out in outputs)
            and (case.variant % 2 or any(out.ndim == 4 for out in outputs)),
            ("backward", programs.GRAPH): nnabla,
            (_SECOND, edge_cases.THIRD_ORDER): edge_cases.THIRD_ORDER in case.labels,
        }
        return [way for (of, way), applies in ways.items() if of == route and applies]

    def _attempt(self, worker: Worker, route: str, way: str) -> Verdict | None:
        """None if it proves nothing."""
        if doubt := self.defect or self.doubt(_compared(route)):
            broken = Verdict("mismatch", doubt, symptom="definition")
            return None if edge_cases.AIMED in self.case.labels else broken
        expected = self._expected(route, way)
        if self.valid and expected is None:
            return None
        arrays: list[Array] = []

        def sent_along(array: Array) -> str:
            arrays.append(array)
            return f"arrays[{len(arrays) - 1}]"

        text = self._text(worker, route, way, sent_along)
        forked = forks.can_fork(worker, self.case.op)
        reply = execute(worker, text, arrays, forked=forked, valid=self.valid)
        if "lost" in reply:
            outcome = "timeout" if reply["timed_out"] else "crash"
            return Verdict(outcome, reply["lost"], symptom=outcome)
        if expected is None:
            return self._judge_refusal(reply)
        verdict = judge_results(reply, expected)
        if verdict.is_narrow and (oracle := self._oracle_of(way)):
            oracle.resample(_compared(route))
            verdict = judge_results(reply, self._expected(route, way) or expected)
        return None if verdict.symptom == "value" and not self._is_fair(route) else verdict

    def _expected(self, route: str, way: str) -> list[Expectation] | None:
        oracle = self._oracle_of(way)
        return oracle.expected(_compared(route)) if oracle else None

    def _oracle_of(self, way: str) -> Oracle | None:
        return self._next_order if way == edge_cases.THIRD_ORDER else self.oracle

    @cached_property
    def _next_order(self) -> Oracle:
        return NextOrderOracle(self.case)

    def _is_fair(self, route: str) -> bool:
        """An aimed case may ask more than its dtype can give. The NumPy backend then fails too."""
        if edge_cases.AIMED not in self.case.labels or self.oracle is None:
            return True
        route, oracle = without_backward(_compared(route)), self.oracle
        with np.errstate(all="ignore"):
            numpy = load_backend("numpy")
            reply = probes.observe(numpy, self.case, route, oracle.cotangents, oracle.tangents)
        return not judge_results(reply, oracle.expected(route) or []).failed

    def _judge_refusal(self, reply: Mapping[str, Any]) -> Verdict | None:
        if "error" in reply:
            return Verdict("pass")
        if edge_cases.must_be_refused(reason := self.refusal.get("message", "")):
            return Verdict("mismatch", f"a bad call gave a result ({reason})", symptom="accepts")
        return None

    def _told_apart(self, verdict: Verdict, worker: Worker, route: str, way: str) -> Verdict:
        """One op often has several defects, which other messages and other inputs give away."""
        if not self.valid:
            return replace(verdict, symptom=f"{verdict.symptom}: {self.broken_rule}")
        traits = {way} - {""}
        if verdict.symptom == "raises":
            verdict = replace(verdict, symptom=failure_kinds.of_error(verdict.detail))
        elif verdict.outcome == "crash":
            verdict = replace(verdict, symptom=failure_kinds.of_crash(verdict.detail))
            traits |= failure_kinds.DEADLY & classes_of(self.case)
        elif verdict.symptom == "form":
            traits |= failure_kinds.SHAPING & failure_kinds.traits_of(self.case)
        elif verdict.symptom == "value":
            traits |= failure_kinds.traits_of(self.case)
            if route != "value" and re.search(r"expected (nan|-?inf)", verdict.detail):
                traits.add("singularity")
            views = {_LAYOUT_TRAITS[layout] for layout in self.case.layouts if layout != "plain"}
            # Most cases have a view, so it counts only if the same values in a copy are right.
            if views and not way and (copied := self._without_views._attempt(worker, route, way)):
                traits |= set() if copied.failed else views
        return replace(verdict, traits=frozenset(traits))

    @property
    def broken_rule(self) -> str:
        """Of an invalid call."""
        return failure_kinds.rule_of(self.refusal.get("message", ""))

    def script(self, route: str, worker: Worker) -> str:
        trial = self._on(worker)
        way = trial._ways.get((worker, route), "")
        code = trial._text(worker, route, way, script.literal)
        if not self.valid:
            code = _REFUSAL.format(program="\n".join(f"    {line}" for line in code.splitlines()))
        elif not trial.doubt(_compared(route)) and (expected := trial._expected(route, way)):
            code += "\n" + script.comparison(expected)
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

    def _text(self, worker: Worker, route: str, way: str, literal: Callable[[Array], str]) -> str:
        oracle = self.oracle
        known = (oracle.dtypes, oracle.cotangents, oracle.tangents) if oracle else ((), (), ())
        program = programs.Program(self.case, worker.backend, worker.info["device"], *known)
        return program.text(route, way, literal)


def _compared(route: str) -> str:
    """Under recompute a framework may free the results, so only the gradients are read."""
    return "backward" if route == _RECOMPUTE else route


def execute(
    worker: Worker, text: str, arrays: Sequence[Array] = (), *, forked: bool, valid: bool = True
) -> dict[str, Any]:
    """The program's arrays or its error, or under `lost` how the process ended."""
    worker.send(
        f"{forks.__name__}:{forks.execute.__name__}",
        text=f"{programs.IMPORTS[worker.backend]}\n{text}",
        arrays=arrays,
        timeout=2 * worker.timeout if valid else _BAD_CALL_TIMEOUT,
        forked=forked,
        last=not valid,
    )
    try:
        reply: dict[str, Any] = worker.receive()
    except WorkerLostError as lost:
        return {"lost": str(lost), "timed_out": lost.timed_out}
    worker.renew_if_grown()
    return reply


_PRESENT: WeakKeyDictionary[Worker, dict[str, bool]] = WeakKeyDictionary()


def _has(worker: Worker, path: str) -> bool:
    known = _PRESENT.setdefault(worker, {})
    if path not in known:
        # An earlier call may have left the process about to die.
        replies = (execute(worker, f"{path}\nresults = []", forked=False) for _ in range(2))
        known[path] = "error" not in next((x for x in replies if "lost" not in x), {})
    return known[path]
