"""`tensorcompat replay`."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path

from tensorcompat.cli import names, terminal
from tensorcompat.core.errors import ArgumentError
from tensorcompat.workers import pool
from tensorcompat_conformance.generate.routes import CHECK_OF_ROUTE
from tensorcompat_conformance.native.trial import NativeTrial
from tensorcompat_conformance.report import saved
from tensorcompat_conformance.report.results import Cell
from tensorcompat_conformance.run.plan import FRAMEWORKS
from tensorcompat_conformance.run.trial import Trial


def run(arguments: Namespace) -> int:
    """Exits with 1 if the case still fails."""
    replay = saved.load(_find(arguments.case))
    case, route = replay.case, replay.route
    pythons = names.interpreters(arguments.python, [replay.backend])
    backends = names.backends([replay.backend], pythons)[:1]
    if replay.native and backends[0] not in FRAMEWORKS:
        raise ArgumentError(f"{backends[0]} has no native ops to replay")
    trial = (NativeTrial if replay.native else Trial)(case, valid=route != "invalid")
    with pool.running(backends, pythons, timeout=replay.timeout, device=replay.device) as (worker,):
        verdict = None
        runs = not trial.obstacle(worker) and trial.fits(worker)
        if runs and (trial.defect or route in trial.routes_on(worker)):
            verdict = trial.run({worker: [route]}).get((worker, route))
        place = Cell(case.op, worker.backend, case.dtype, CHECK_OF_ROUTE[route]).title
        if verdict is None:
            raise ArgumentError(f"this case has nothing to compare for {place}")
        terminal.show_verdict(place, verdict)
        if verdict.failed:
            print(trial.script(route, worker), end="")
    return int(verdict.failed)


def _find(case: str) -> Path:
    kept = (saved.folder() / case, saved.folder() / f"{case}.json")
    for path in (Path(os.path.expanduser(case)), *kept):
        if os.path.exists(path):
            return path
    raise ArgumentError(
        f"cannot read {case}: it is neither a file nor a case in {saved.folder()}, "
        "where a check saves those that fail"
    )
