"""Runs cases on several workers at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tensorcompat.core import dtypes, trees
from tensorcompat.core.plugins import load_backend
from tensorcompat.workers.client import Worker, WorkerLostError
from tensorcompat_conformance.generate.case import RANDOM, Case
from tensorcompat_conformance.generate.routes import without_backward
from tensorcompat_conformance.oracle import probes
from tensorcompat_conformance.oracle.expectations import Oracle
from tensorcompat_conformance.oracle.verdicts import (
    Verdict,
    judge_distribution,
    judge_refusal,
    judge_results,
)
from tensorcompat_conformance.report import script

# The routes that each worker is to run.
Orders = Mapping[Worker, Sequence[str]]

_NO_VALUE = ("crash", "value")


class Trial:
    """A case and what it should give. The expectations are computed once for all backends."""

    # What the worker runs on a list of requests.
    function = f"{probes.__name__}:{probes.probe.__name__}"
    oracle_type = Oracle

    def __init__(self, case: Case, *, valid: bool) -> None:
        self.case = case
        self.valid = valid
        self.oracle: Oracle | None = None
        self.defect: str | None = None
        self.routes = ["value"] if valid else ["invalid"]
        self._doubts: dict[str, str | None] = {}
        # None for a reply that proves nothing.
        self._verdicts: dict[tuple[Worker, str], Verdict | None] = {}
        if not valid:
            self.refusal = probes.observe(load_backend("numpy"), case, "invalid")
            return
        if RANDOM in case.labels:
            self.routes = ["distribution"]
            return
        try:
            self.oracle = self.oracle_type(case)
            self.routes = self.oracle.routes
        except Exception as error:
            self.defect = _definition_raised(error)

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

    def left_out(self) -> list[str]:
        """The routes that this case's values leave without meaning."""
        if self.oracle is None:
            return []
        return [x for x in ("vjp", self.case.extra_route) if x not in self.oracle.routes]

    def fits(self, worker: Worker) -> bool:
        """Whether the backend has every dtype that the case involves."""
        return self._dtypes <= set(worker.info["dtypes"])

    @cached_property
    def _dtypes(self) -> set[str]:
        case = self.case
        named = [x for x in trees.leaves([case.args, case.kwargs]) if isinstance(x, str)]
        results = self.oracle.dtypes if self.oracle else []
        involved = {case.dtype, *map(case.dtype_of, case.leaves), *map(case.meant, named), *results}
        return involved & set(dtypes.ALL_DTYPES)

    def run(self, orders: Orders) -> dict[tuple[Worker, str], Verdict]:
        """The verdict on each route of each worker, but for those that prove nothing."""
        if self.defect is not None:
            broken = Verdict("mismatch", self.defect, symptom="definition")
            return {(worker, route): broken for worker in orders for route in orders[worker]}
        verdicts = {}
        for worker, routes in orders.items():
            for position, route in enumerate(routes):
                if (worker, route) not in self._verdicts:
                    run_ahead({self: {worker: routes[position:]}})
                if (verdict := self._verdicts[worker, route]) is not None:
                    verdicts[worker, route] = verdict
                    # Every other route computes the value too, and a second hang costs a minute.
                    if verdict.outcome == "timeout" or (verdict.outcome, route) == _NO_VALUE:
                        break
        return verdicts

    def request(self, worker: Worker, routes: Sequence[str]) -> dict[str, Any]:
        return {
            "case": vars(self.case),
            "routes": list(routes),
            "cotangents": self.oracle.cotangents if self.oracle else [],
            "tangents": self.oracle.tangents if self.oracle else [],
            "device": worker.info["device"],
        }

    def doubt(self, route: str) -> str | None:
        """Works out the route's expectation, and says what is wrong with it, if anything."""
        route = without_backward(route)
        if self.oracle is not None and route not in self._doubts:
            try:
                self.oracle.expected(route)
                self._doubts[route] = self.oracle.self_check(route)
            except Exception as error:
                self._doubts[route] = _definition_raised(error)
        return self._doubts.get(route)

    def collect(self, worker: Worker, routes: Sequence[str]) -> bool:
        """Judges the worker's next replies. False if the worker was lost."""
        for route in routes:
            try:
                self._verdicts[worker, route] = self._judge(worker.receive(), route)
            except WorkerLostError as lost:
                outcome = "timeout" if lost.timed_out else "crash"
                self._verdicts[worker, route] = Verdict(outcome, str(lost), symptom=outcome)
                return False
        return True

    def _judge(self, reply: Mapping[str, Any], route: str) -> Verdict | None:
        if reply.get("error") == "UnsupportedError" and self._has_large_integers():
            return None
        if route == "distribution":
            return judge_distribution(reply)
        if self.oracle is None:
            return judge_refusal(reply, self.refusal)
        if (doubt := self.doubt(route)) is not None:
            return Verdict("mismatch", doubt, symptom="definition")
        if (expected := self.oracle.expected(route)) is None:
            return None
        verdict = judge_results(reply, expected)
        if verdict.is_narrow:
            self.oracle.resample(route)
            verdict = judge_results(reply, self.oracle.expected(route) or expected)
        return verdict

    def _has_large_integers(self) -> bool:
        """Whether a backend that computes in float32 is right to refuse the case."""
        arrays = [*self.case.leaves, *(self.oracle.outputs if self.oracle else ())]
        if self.case.op == "randint" and RANDOM in self.case.labels:
            arrays.append(np.array(self.case.args[:2]))
        return any(x.dtype.kind == "i" and (np.abs(1.0 * x) >= 2**24).any() for x in arrays)


def _definition_raised(error: Exception) -> str:
    return f"the definition raised {type(error).__name__}: {error}"


def run_ahead(trials: Mapping[Trial, Orders]) -> None:
    """Gets the verdicts that `Trial.run` will give, with one message to each worker.

    No process then waits for another between cases. What a lost worker leaves undone is run later,
    if it is still wanted.
    """
    queues: dict[Worker, dict[Trial, Sequence[str]]] = {}
    for trial, orders in trials.items():
        for worker, routes in orders.items():
            if routes and trial.defect is None:
                queues.setdefault(worker, {})[trial] = routes
    for worker, queue in queues.items():
        requests = [trial.request(worker, routes) for trial, routes in queue.items()]
        worker.send(next(iter(queue)).function, requests=requests)
    # The expectations are worked out while the workers are busy.
    for queue in queues.values():
        for trial, routes in queue.items():
            for route in routes:
                trial.doubt(route)
    for worker, queue in queues.items():
        for trial, routes in queue.items():
            if not trial.collect(worker, routes):
                break
        worker.renew_if_grown()
