"""The conformance suite as a call for a user's own tests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorcompat.core import checks
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.dtypes import DTYPES
from tensorcompat.core.errors import ArgumentError
from tensorcompat_conformance.generate.catalog import catalog
from tensorcompat_conformance.implementation.in_process import InProcessWorker
from tensorcompat_conformance.implementation.run import ImplementationRun
from tensorcompat_conformance.report.results import Report
from tensorcompat_conformance.run.plan import Job, Plan


def check_implementation(
    op: str,
    function: Callable[..., Any],
    backend: str,
    *,
    dtypes: str | Sequence[str] | None = None,
    examples: int = 50,
    seed: int = 0,
    device: str | None = None,
) -> list[str]:
    """Compares the values and gradients of `function` with the definition of the op named.

    If they differ, it raises AssertionError with a script that shows it on a small input. Otherwise
    it returns a line for each thing that it could not check. The function runs in this process.

    >>> tc.check_implementation("square", lambda x: x * x, "numpy", dtypes="float32")
    []
    """
    __tracebackhide__ = True
    report = _report(op, function, backend, dtypes, examples, seed, device)
    found = [(cell, finding) for cell in report.failures for finding in cell.findings]
    if found:
        found.sort(key=lambda pair: not pair[1].shrunk)
        lines = [f"{cell.title}: {finding.verdict.detail}" for cell, finding in found]
        raise AssertionError("\n".join([*lines, *report.notes, "", found[0][1].script]))
    return report.notes


def _report(
    op: str,
    function: Callable[..., Any],
    backend: str,
    dtypes: str | Sequence[str] | None,
    examples: int,
    seed: int,
    device: str | None,
) -> Report:
    with checks.checks_of("check_implementation"):
        if not isinstance(op, str) or op not in OPS:
            raise ArgumentError(f"op must be the name of an op, such as 'gelu'; got {op!r}")
        if not callable(function):
            raise ArgumentError(f"function must be callable; got {type(function).__name__}")
        if not checks.is_integer(examples) or examples < 1:
            raise ArgumentError(f"examples must be an integer above 0; got {examples!r}")
        known = catalog()[op].dtypes
        named = [dtypes] if isinstance(dtypes, str) else dtypes
        if named is None:
            named = [dtype for dtype in known if dtype in DTYPES]
        if not named or any(dtype not in known for dtype in named):
            raise ArgumentError(f"dtypes must be among {', '.join(known)}; got {dtypes!r}")
        required = dtypes is not None
        plan = Plan(ops=[op], seed=seed, examples=examples, dtypes=named, requires_dtypes=required)
        worker = InProcessWorker(backend, device)
        run = ImplementationRun(plan, Job(op, range(examples)), worker, function)
        run.complete(lambda op, count: None)
    return run.report
