"""Runs one case on several workers at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorcompat import dtypes, trees
from tensorcompat.registry import load_backend
from tensorcompat.workers.client import Worker, WorkerLostError
from tensorcompat_conformance import probes, script
from tensorcompat_conformance.case import Case
from tensorcompat_conformance.oracle import Oracle
from tensorcompat_conformance.routes import without_backward
from tensorcompat_conformance.verdicts import Verdict, judge_refusal, judge_results

_PROBE = "tensorcompat_conformance.probes:probe"


class Trial:
    """A case and what it should give. The expectations are computed once for all backends."""

    def __init__(self, case: Case, *, valid: bool) -> None:
        self.case = case
        self.valid = valid
        self.oracle: Oracle | None = None
        self.defect: str | None = None
        self.routes = ["value"] if valid else ["invalid"]
        if not valid:
            self.refusal = probes.observe(load_backend("numpy"), case, "invalid")
            return
        try:
            self.oracle = Oracle(case)
            self.routes = self.oracle.routes
        except Exception as error:
            self.defect = f"the definition raised {type(error).__name__}: {error}"

    def obstacle(self, worker: Worker) -> str | None:
        """Why no case of this op and dtype can run on the worker, if that is so."""
        dtype = self.case.dtype
        return None if dtype in worker.info["dtypes"] else f"{worker.backend} has no {dtype}"

    def script(self, route: str, worker: Worker) -> str:
        return script.reproducer(self, route, worker)

    def routes_on(self, worker: Worker) -> list[str]:
        if worker.info["has_backward"]:
            return self.routes
        return list(dict.fromkeys(map(without_backward, self.routes)))

    def fits(self, worker: Worker) -> bool:
        """Whether the backend has every dtype that the case involves."""
        case = self.case
        named = [x for x in trees.leaves([case.args, case.kwargs]) if isinstance(x, str)]
        results = self.oracle.dtypes if self.oracle else []
        involved = {case.dtype, *(x.dtype.name for x in case.leaves), *named, *results}
        return involved & set(dtypes.DTYPES) <= set(worker.info["dtypes"])

    def run(self, plan: Mapping[Worker, Sequence[str]]) -> dict[tuple[Worker, str], Verdict]:
        """The verdict on each route of each worker, but for those that prove nothing."""
        if self.defect is not None:
            broken = Verdict("mismatch", self.defect, symptom="definition")
            return {(worker, route): broken for worker in plan for route in plan[worker]}
        for worker, routes in plan.items():
            self._send(worker, routes)
        # The expectations are worked out while the workers are busy.
        doubts = {route: self._self_check(route) for route in self._distinct_routes(plan)}
        verdicts = {}
        for worker, routes in plan.items():
            for position, route in enumerate(routes):
                try:
                    verdict = self._judge(worker.receive(), route, doubts[without_backward(route)])
                except WorkerLostError as lost:
                    outcome = "timeout" if lost.timed_out else "crash"
                    verdict = verdicts[worker, route] = Verdict(outcome, str(lost), symptom=outcome)
                    # Every other route computes the value too, and a second hang costs a minute.
                    if route == "value" or lost.timed_out:
                        break
                    self._send(worker, routes[position + 1 :])
                if verdict is not None:
                    verdicts[worker, route] = verdict
        return verdicts

    @staticmethod
    def _distinct_routes(plan: Mapping[Worker, Sequence[str]]) -> list[str]:
        return sorted({without_backward(route) for routes in plan.values() for route in routes})

    def _send(self, worker: Worker, routes: Sequence[str]) -> None:
        if routes:
            worker.send(
                _PROBE,
                case=vars(self.case),
                routes=list(routes),
                cotangents=self.oracle.cotangents if self.oracle else [],
                tangents=self.oracle.tangents if self.oracle else [],
                device=worker.info["device"],
            )

    def _self_check(self, route: str) -> str | None:
        if self.oracle is None:
            return None
        try:
            self.oracle.expected(route)
            return self.oracle.self_check(route)
        except Exception as error:
            return f"the definition raised {type(error).__name__}: {error}"

    def _judge(self, reply: Mapping[str, Any], route: str, doubt: str | None) -> Verdict | None:
        if reply.get("error") == "UnsupportedError" and self._has_large_integers():
            return None
        if self.oracle is None:
            return judge_refusal(reply, self.refusal)
        if doubt is not None:
            return Verdict("mismatch", doubt, symptom="definition")
        expected = self.oracle.expected(route)
        return None if expected is None else judge_results(reply, expected)

    def _has_large_integers(self) -> bool:
        """Whether a backend that computes in float32 is right to refuse the case."""
        arrays = [*self.case.leaves, *(self.oracle.outputs if self.oracle else ())]
        return any(x.dtype.kind == "i" and (np.abs(1.0 * x) >= 2**24).any() for x in arrays)
