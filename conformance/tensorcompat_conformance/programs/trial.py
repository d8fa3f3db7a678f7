"""Runs one program on a worker, and judges what it gave."""

from __future__ import annotations

import re
from dataclasses import asdict, replace
from typing import Any

from tensorcompat.workers.client import Worker, WorkerLostError
from tensorcompat_conformance.oracle.verdicts import Verdict, judge_results
from tensorcompat_conformance.programs import oracle, probes, script
from tensorcompat_conformance.programs.program import Program


def routes_on(worker: Worker) -> list[str]:
    return ["backward", "vjp"] if worker.info["has_backward"] else ["vjp"]


class ProgramTrial:
    """Making one raises UnfairError, or whatever an invalid program raises."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._expected = oracle.expectations(program)

    def start(self, worker: Worker, route: str) -> None:
        function = f"{probes.__name__}:{probes.probe.__name__}"
        worker.send(function, program=asdict(self.program), **self._setting(worker, route))

    def verdict(self, worker: Worker) -> Verdict:
        """On the run that was started."""
        try:
            verdict = judge_results(worker.receive(), self._expected)
        except WorkerLostError as lost:
            outcome = "timeout" if lost.timed_out else "crash"
            return Verdict(outcome, str(lost), symptom=outcome)
        worker.renew_if_grown()
        return replace(verdict, detail=re.sub(r"^result (\d+)(\[\])?", self._named, verdict.detail))

    def run(self, worker: Worker, route: str) -> Verdict:
        self.start(worker, route)
        return self.verdict(worker)

    def script(self, route: str, worker: Worker) -> str:
        setting = self._setting(worker, route)
        return script.reproducer(self.program, self._expected, backend=worker.backend, **setting)

    def _named(self, match: re.Match[str]) -> str:
        names = ["the loss", *(f"the gradient of {leaf.name}" for leaf in self.program.weights)]
        step, position = divmod(int(match[1]), len(names))
        return f"in step {step + 1}, {names[position]}"

    def _setting(self, worker: Worker, route: str) -> dict[str, Any]:
        modes, is_nnabla = worker.info["modes"], worker.backend == "nnabla"
        mode = modes[self.program.variant % len(modes)]
        if is_nnabla and (mode, route) == ("ndarray", "backward"):  # An NdArray has no backward().
            mode = "static"
        feeds = is_nnabla and mode == "static"
        return {"route": route, "mode": mode, "feeds": feeds, "device": worker.info["device"]}
