"""`tensorcompat check`."""

from __future__ import annotations

import json
import secrets
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack

from tensorcompat import files
from tensorcompat.cli import INTERRUPTED, names, terminal
from tensorcompat.cli.remedies import remedy
from tensorcompat.dispatch import OPS
from tensorcompat.dtypes import DTYPES
from tensorcompat.errors import ArgumentError, BackendUnavailableError
from tensorcompat.registry import available_backends, backend_names
from tensorcompat.workers.client import Worker
from tensorcompat_conformance import runner
from tensorcompat_conformance.catalog import catalog
from tensorcompat_conformance.report import Report


def run(arguments: Namespace) -> int:
    dtypes = arguments.dtype or DTYPES
    ops = _ops_with_dtypes(names.resolve(arguments.ops or sorted(OPS), OPS, "op"), dtypes)
    backends = names.resolve(arguments.backend or available_backends(), backend_names(), "backend")
    if arguments.json:
        files.require_writable(arguments.json)
    seed = secrets.randbelow(10**6) if arguments.seed is None else arguments.seed
    report = Report(seed, arguments.examples)
    interrupted = False
    with ExitStack() as stack:
        workers = [
            stack.enter_context(Worker(name, timeout=arguments.timeout)) for name in backends
        ]
        _require_loaded(workers)
        advance = stack.enter_context(terminal.progress(len(ops) * arguments.examples))
        try:
            runner.check(report, ops, dtypes, workers, lambda batch: advance(batch.op, batch.count))
        except KeyboardInterrupt:
            interrupted = True
    if arguments.json:
        files.write_text(arguments.json, json.dumps(report.as_json(), indent=1) + "\n")
    absent = [] if arguments.backend else [name for name in backend_names() if name not in backends]
    terminal.show_report(report, absent, interrupted=interrupted)
    return INTERRUPTED if interrupted else int(bool(report.failures))


def _ops_with_dtypes(ops: Sequence[str], dtypes: Sequence[str]) -> list[str]:
    kept = [op for op in ops if set(catalog()[op].dtypes) & set(dtypes)]
    if not kept:
        raise ArgumentError(f"nothing to check: {', '.join(ops)} cannot take {', '.join(dtypes)}")
    return kept


def _require_loaded(workers: Sequence[Worker]) -> None:
    for worker in workers:
        try:
            worker.info  # noqa: B018
        except BackendUnavailableError as error:
            raise BackendUnavailableError(f"{error}. {remedy(worker.backend)}") from None
