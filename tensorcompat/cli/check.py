"""`tensorcompat check`."""

from __future__ import annotations

import functools
import json
import re
import secrets
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tensorcompat.cli import names, outputs, terminal
from tensorcompat.cli.parser import DEFAULT_EXAMPLES, DEFAULT_PROGRAMS
from tensorcompat.cli.status import INTERRUPTED
from tensorcompat.core import files
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.dtypes import ALL_DTYPES, DTYPES, HALVES
from tensorcompat.core.errors import ArgumentError, BackendUnavailableError, Error
from tensorcompat.core.plugins import backend_names
from tensorcompat_conformance.generate.catalog import catalog
from tensorcompat_conformance.report import baseline, junit, page
from tensorcompat_conformance.report.baseline import Baseline, Change
from tensorcompat_conformance.report.results import Report, versions_of
from tensorcompat_conformance.run import runner
from tensorcompat_conformance.run.plan import FRAMEWORKS, Plan
from tensorcompat_conformance.schedulers import cluster, local

Renderer = Callable[[Report, Sequence[Change] | None], str]

_RENDERERS: dict[str, Renderer] = {
    "json": lambda report, _: json.dumps(report.as_json(), indent=1) + "\n",
    "junit": junit.render,
    "html": page.render,
}
# What is near the start of each kind of report.
_REPORT = re.compile(
    rb'^\s*\{\s*"format": *\d+,\s*"tensorcompat":|^<\?xml[^>]*>\s*<testsuites name="tensorcompat"'
    rb"|^<!doctype html>\s*<html.*<title>tensorcompat: "
)


def run(arguments: Namespace) -> int:
    earlier = baseline.load(arguments.baseline) if arguments.baseline else None
    plan = _plan(arguments, earlier)
    reports = _reports(arguments)
    report = Report(plan.seed, plan.examples, plan.native, plan.programs, plan.implementation)
    failure = None
    try:
        with (
            _checker(report, plan, arguments.scheduler) as check,
            terminal.progress(len(plan.ops) * plan.examples + plan.programs) as advance,
        ):
            if earlier and not plan.backends:
                _require_backends(earlier, report)
            check(advance)
            report.complete = True
    except KeyboardInterrupt:
        if not report.backends:
            raise
    except Error as error:
        if not report.cells:
            raise
        failure = error
    changes = earlier.changes(report) if earlier else None
    for path, render in reports.items():
        # A baseline may come from a version that is gone, so part of a run does not replace it.
        if earlier and not report.complete and _same(path, arguments.baseline):
            continue
        try:
            files.write_text(path, render(report, changes), _guard_for(path, arguments))
        except Error as error:
            failure = failure or error
    wanted = () if plan.backends else FRAMEWORKS if plan.native else backend_names()
    absent = [name for name in wanted if name not in report.backends]
    are_saved = _save_cases(report, force=arguments.force)
    terminal.show_report(report, changes, absent, saved=are_saved)
    if failure is not None:
        raise failure
    if not report.complete:
        return INTERRUPTED
    return int(bool(report.failures) if changes is None else any(x.is_worse for x in changes))


def _plan(arguments: Namespace, earlier: Baseline | None) -> Plan:
    dtypes = names.resolve(arguments.dtype or DTYPES, ALL_DTYPES, "dtype")
    if arguments.native and (halves := [dtype for dtype in dtypes if dtype in HALVES]):
        raise ArgumentError(f"--native cannot check {', '.join(halves)}")
    ops = names.resolve(arguments.ops or sorted(OPS), OPS, "op")
    kept = [op for op in ops if set(catalog()[op].dtypes) & set(dtypes)]
    if not kept:
        raise ArgumentError(f"nothing to check: {', '.join(ops)} cannot take {', '.join(dtypes)}")
    if earlier and earlier.native != arguments.native:
        made = "with" if earlier.native else "without"
        raise ArgumentError(f"{arguments.baseline} was made {made} --native, unlike this run")
    _require_one_subject(arguments, ops)
    programs = _programs(arguments, earlier, dtypes)
    if arguments.programs and not (arguments.ops or arguments.examples):
        kept = []
    pythons = names.interpreters(arguments.python, arguments.backend or ())
    # The baseline's own cases make the comparison like for like.
    seed = earlier.seed if earlier else secrets.randbelow(10**6)
    return Plan(
        ops=kept,
        seed=seed if arguments.seed is None else arguments.seed,
        examples=arguments.examples or (earlier and earlier.examples) or DEFAULT_EXAMPLES,
        backends=names.backends(arguments.backend or (), pythons),
        dtypes=dtypes,
        pythons=pythons,
        device=arguments.device,
        timeout=arguments.timeout,
        native=arguments.native,
        rotates_routes=not (arguments.ops or arguments.native),
        programs=programs,
        implementation=arguments.implementation,
        requires_dtypes=bool(arguments.dtype),
    )


def _require_one_subject(arguments: Namespace, ops: Sequence[str]) -> None:
    if arguments.native and arguments.programs:
        raise ArgumentError("--programs cannot be used with --native")
    if arguments.implementation is None:
        return
    for flag in ("native", "programs", "scheduler"):
        if getattr(arguments, flag):
            raise ArgumentError(f"--{flag} cannot be used with --implementation")
    if len(ops) != 1 or not arguments.backend:
        raise ArgumentError(
            "--implementation needs the one op that the function computes, and its backend, as in "
            f"`check gelu --backend torch --implementation {arguments.implementation}`"
        )


def _programs(arguments: Namespace, earlier: Baseline | None, dtypes: Sequence[str]) -> int:
    has_floats = bool({"float32", "float64"} & set(dtypes))
    if arguments.programs and not has_floats:
        raise ArgumentError(f"--programs needs float32 or float64; got {', '.join(dtypes)}")
    if arguments.programs is not None:
        return int(arguments.programs)
    if arguments.ops or arguments.native or not has_floats:
        return 0
    return DEFAULT_PROGRAMS if earlier is None or earlier.programs is None else earlier.programs


def _require_backends(earlier: Baseline, report: Report) -> None:
    """An upgrade that removes a framework must not pass as one that changes nothing."""
    if gone := [name for name in earlier.backends if name not in report.backends]:
        raise BackendUnavailableError(
            f"in the baseline, but not installed: {', '.join(gone)}. "
            "See `tensorcompat doctor`, or compare the others with --backend"
        )


def _reports(arguments: Namespace) -> dict[Path, Renderer]:
    reports: dict[Path, Renderer] = {}
    for flag, render in _RENDERERS.items():
        if (path := getattr(arguments, flag)) is not None:
            files.require_writable(path)
            if any(_same(path, other) for other in reports):
                raise ArgumentError(f"two reports cannot both be written to {path}")
            if flag != "json" and arguments.baseline and _same(path, arguments.baseline):
                raise ArgumentError(f"--{flag} would overwrite the baseline {path}")
            if (guard := _guard_for(path, arguments)) is not None:
                guard(path, path)
            reports[path] = render
    return reports


def _guard_for(path: Path, arguments: Namespace) -> files.Approve | None:
    # The baseline was read as a report, however it has been reformatted.
    is_baseline = arguments.baseline and _same(path, arguments.baseline)
    return None if arguments.force or is_baseline else _require_report


def _require_report(path: Path, draft: Path) -> None:
    if outputs.is_vacant(path):
        return
    with path.open("rb") as stream:
        if not _REPORT.match(stream.read(1024)):
            raise outputs.refusal(path, "it exists, and is no report of tensorcompat's")


def _same(one: Path, other: Path) -> bool:
    return one.resolve() == other.resolve()


@contextmanager
def _checker(
    report: Report, plan: Plan, scheduler: str | None
) -> Iterator[Callable[[runner.Advance], None]]:
    """Loads the backends, here or on a cluster, and gives the function that fills the report."""
    if scheduler is None:
        with plan.workers() as workers:
            report.backends = versions_of(workers)
            yield functools.partial(local.check, report, plan, workers)
    else:
        with cluster.connected(scheduler, plan) as remote:
            report.backends = remote.start()
            yield functools.partial(remote.check, report)


def _save_cases(report: Report, *, force: bool) -> bool:
    """A cache that cannot be written is no reason to lose the report."""
    try:
        for finding in (finding for cell in report.failures for finding in cell.findings):
            path, text = finding.case.path, finding.case.text
            if force or outputs.is_vacant(path):
                files.write_text(path, text)
            elif path.read_text("utf-8", "replace") != text:
                print(f"tensorcompat: kept {path}, which has been edited", file=sys.stderr)
    except (OSError, Error) as error:
        print(f"tensorcompat: the failing cases were not saved: {error}", file=sys.stderr)
        return False
    return True
