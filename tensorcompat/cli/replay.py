"""`tensorcompat replay`."""

from __future__ import annotations

import os
from argparse import Namespace
from contextlib import AbstractContextManager
from pathlib import Path

from tensorcompat.cli import names, terminal
from tensorcompat.core.errors import ArgumentError
from tensorcompat.workers import pool
from tensorcompat.workers.client import Worker
from tensorcompat_conformance.generate.routes import CHECK_OF_ROUTE
from tensorcompat_conformance.implementation.trial import Implementation, ImplementationTrial
from tensorcompat_conformance.native.trial import NativeTrial
from tensorcompat_conformance.oracle.verdicts import Verdict
from tensorcompat_conformance.programs.saved import ProgramReplay, replay_of
from tensorcompat_conformance.programs.trial import ProgramTrial, routes_on
from tensorcompat_conformance.report import saved
from tensorcompat_conformance.report.results import Cell
from tensorcompat_conformance.run.plan import FRAMEWORKS, PROGRAMS
from tensorcompat_conformance.run.trial import Trial


def run(arguments: Namespace) -> int:
    """Exits with 1 if the case still fails."""
    path = _find(arguments.case)
    if (content := saved.read(path)).get("op") == PROGRAMS:
        return _replay_program(replay_of(content, path), arguments)
    replay = saved.load(path)
    case, route = replay.case, replay.route
    if replay.implementation is not None and arguments.implementation is None:
        raise ArgumentError(
            f"this case is of the function {replay.implementation[:200]!r}, and nothing that a "
            "file names is imported; if you trust that function, name it with --implementation"
        )
    with _running(replay, arguments) as (worker,):
        trial = _trial(replay, worker, arguments.implementation)
        verdict = None
        runs = not trial.obstacle(worker) and trial.fits(worker)
        if runs and (trial.defect or route in trial.routes_on(worker)):
            verdict = trial.run({worker: [route]}).get((worker, route))
        cell = Cell(case.op, worker.backend, case.dtype, CHECK_OF_ROUTE[route])
        return _show(cell, verdict, trial, route, worker)


def _trial(replay: saved.Replay, worker: Worker, function: str | None) -> Trial:
    case, valid = replay.case, replay.route != "invalid"
    if function is None and (not replay.native or worker.backend in FRAMEWORKS):
        return (NativeTrial if replay.native else Trial)(case, valid=valid)
    if function is None and case.op not in worker.info["native_calls"]:
        raise ArgumentError(f"{worker.backend} has no native {case.op} to replay")
    if not valid:
        raise ArgumentError("this case is a bad call, which only tensorcompat's ops must refuse")
    return ImplementationTrial(case, Implementation.load(worker, function, case.op))


def _replay_program(replay: ProgramReplay, arguments: Namespace) -> int:
    if arguments.implementation is not None:
        raise ArgumentError("--implementation needs a case of one op; this is a program")
    try:
        trial = ProgramTrial(replay.program)
    except Exception as error:
        raise ArgumentError(f"this program has nothing to compare: {error}") from None
    dtype, route = replay.program.dtype, replay.route
    with _running(replay, arguments) as (worker,):
        runs = dtype in worker.info["dtypes"] and route in routes_on(worker)
        cell = Cell(PROGRAMS, worker.backend, dtype, "gradient")
        return _show(cell, trial.run(worker, route) if runs else None, trial, route, worker)


def _running(
    replay: saved.Replay | ProgramReplay, arguments: Namespace
) -> AbstractContextManager[list[Worker]]:
    pythons = names.interpreters(arguments.python, [replay.backend])
    backends = names.backends([replay.backend], pythons)[:1]
    return pool.running(backends, pythons, timeout=replay.timeout, device=replay.device)


def _show(
    cell: Cell, verdict: Verdict | None, trial: Trial | ProgramTrial, route: str, worker: Worker
) -> int:
    if verdict is None:
        raise ArgumentError(f"this case has nothing to compare for {cell.title}")
    terminal.show_verdict(cell.title, verdict)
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
