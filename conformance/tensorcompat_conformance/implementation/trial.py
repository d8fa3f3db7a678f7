"""Runs a case on a function that stands in for the op."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.plugins import load_backend
from tensorcompat.core.tolerance import stored_as
from tensorcompat.workers.client import Worker, WorkerLostError
from tensorcompat_conformance.generate.case import RANDOM, Case
from tensorcompat_conformance.implementation import probes, signatures
from tensorcompat_conformance.implementation.probes import OwnCase, Target
from tensorcompat_conformance.implementation.signatures import Slot
from tensorcompat_conformance.oracle import distributions
from tensorcompat_conformance.oracle.probes import observe, placed
from tensorcompat_conformance.oracle.verdicts import Verdict
from tensorcompat_conformance.report import script
from tensorcompat_conformance.run.trial import Trial

# The errors by which a function says that a call is not for it.
_DECLINING = ("NotImplementedError", "UnsupportedError")


@dataclass(frozen=True)
class Implementation:
    op: str
    target: Target
    slots: Sequence[Slot]
    # For a script: the code that finds the function, and what calls it.
    setup: str
    name: str

    @classmethod
    def load(cls, worker: Worker, target: Target, op: str) -> Implementation:
        worker.send(f"{probes.__name__}:{probes.describe.__name__}", target=target, op=op)
        try:
            reply = worker.receive()
        except WorkerLostError as lost:
            raise ArgumentError(f"cannot load {target or op}: {lost}") from None
        if "error" in reply:
            raise ArgumentError(" ".join(reply["error"].split()))
        return cls(op, target, [Slot(*x) for x in reply["slots"]], reply["setup"], reply["name"])

    @property
    def left_out(self) -> list[str]:
        return signatures.left_out(self.op, self.slots)

    def takes(self, case: Case) -> bool:
        """Whether the case is valid, now that it lacks the arguments that were left out."""
        if not self.left_out:
            return True
        given = signatures.by_name(case.op, case.args, case.kwargs)
        for name in given.keys() & self.left_out:
            is_last_axis = np.size(given[name]) == 1 if name != "dim" else given[name] == -1
            if not (signatures.is_required(case.op, name) and is_last_axis):
                return False
        # Without its `training=False`, a call may no longer have a certain result.
        is_random = distributions.draws_a_mask(case.op, case.args, case.kwargs)
        if is_random and RANDOM not in case.labels:
            return False
        # NumPy has no halves.
        on_numpy = replace(case, dtype=stored_as(case.dtype))
        with np.errstate(all="ignore"):
            return "error" not in observe(load_backend("numpy"), on_numpy, "invalid")


class ImplementationTrial(Trial):
    function = f"{probes.__name__}:{probes.probe.__name__}"

    def __init__(self, case: Case, implementation: Implementation) -> None:
        # The backend's first mode is its usual one. From variant 6 up, values are tracked too.
        super().__init__(replace(case, variant=6 * (case.variant >= 6)), valid=True)
        self.implementation = implementation
        # A kernel's backward pass is seldom differentiable itself.
        self.routes = [x for x in self.routes if x in ("value", "distribution", "backward")]
        # For each route that the function declined, its reason.
        self.declined: dict[str, str] = {}

    def left_out(self) -> list[str]:
        return [route for route in super().left_out() if route == "vjp"]

    def fits(self, worker: Worker) -> bool:
        return super().fits(worker) and self.implementation.takes(self.case)

    def request(self, worker: Worker, routes: Sequence[str]) -> dict[str, Any]:
        own = {"target": self.implementation.target, "slots": self.implementation.slots}
        return super().request(worker, routes) | own

    def _judge(self, reply: Mapping[str, Any], route: str) -> Verdict | None:
        if reply.get("error") in _DECLINING:
            self.declined[route] = " ".join(reply["message"].split())[:200] or reply["error"]
            return None
        return super()._judge(reply, route)

    def script(self, route: str, worker: Worker) -> str:
        own = self.implementation
        case, setup = placed(self.case, worker.info["device"]), own.setup
        call = script.call_source(OwnCase(**vars(case), slots=own.slots), worker.backend, own.name)
        if route == "distribution":
            setup = f"from {distributions.__name__} import examine_calls\n{setup}"
            examining = f'functools.partial(examine_calls, "{case.op}", lambda: {call})'
            call = script.call_source(case, worker.backend, examining)
        return script.reproducer(self, route, worker, call, setup)
