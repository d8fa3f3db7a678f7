"""Spreads the jobs of a run over a Dask cluster.

Results are merged in the order of the jobs, each once, however often Dask had to run it.
"""

from __future__ import annotations

import logging
import time
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from tensorcompat import __version__
from tensorcompat.core.errors import ArgumentError, BackendUnavailableError, Error
from tensorcompat_conformance.report.results import Report, Versions
from tensorcompat_conformance.run import runner
from tensorcompat_conformance.run.plan import Plan
from tensorcompat_conformance.schedulers import dask_worker

_CONNECT_SECONDS = 10


class Cluster:
    """The client's side of one run."""

    def __init__(self, client: Any, plan: Plan) -> None:
        self._client, self._plan = client, plan
        self._run = uuid.uuid4().hex
        self._futures: list[Any] = []

    def start(self) -> Versions:
        """Loads the backends on every Dask worker, so that a missing one shows at once."""
        self._require_workers(_CONNECT_SECONDS)
        self._futures = [
            self._submit(dask_worker.greet, workers=[name], allow_other_workers=True)
            for name in self._client.nthreads()
        ]
        found = [self._result(future) for future in self._futures]
        for version, backends in found:
            if version != __version__:
                raise ArgumentError(f"the cluster has tensorcompat {version}, not {__version__}")
            _require_alike(found[0][1], backends)
        versions: Versions = found[0][1]
        self._plan = replace(self._plan, backends=list(versions))
        return versions

    def check(self, report: Report, advance: runner.Advance) -> None:
        jobs = self._plan.jobs()
        self._futures = [
            self._submit(dask_worker.work, job, priority=-number) for number, job in enumerate(jobs)
        ]
        try:
            for job in jobs:
                part = self._result(self._futures[0])
                del self._futures[0]
                _require_alike(report.backends, part.backends)
                report.absorb(part)
                advance(job.op, len(job.examples))
        except KeyboardInterrupt:
            for future in self._futures:
                if future.status == "finished":
                    with suppress(Exception):
                        report.absorb(future.result(_CONNECT_SECONDS))
            raise

    def close(self) -> None:
        # The scheduler may be gone. Its workers then end the backends by themselves.
        with suppress(Exception):
            self._client.cancel(self._futures)
            self._client.run(dask_worker.release, self._run, on_error="ignore")

    def _submit(self, function: Any, *arguments: Any, **options: Any) -> Any:
        return self._client.submit(
            function, self._run, self._plan, *arguments, pure=False, **options
        )

    def _result(self, future: Any) -> Any:
        from distributed import TimeoutError as NotYetError

        while True:
            try:
                try:
                    return future.result(_CONNECT_SECONDS)
                except NotYetError:
                    self._require_workers(self._plan.timeout)
            except Error:
                raise
            except Exception as error:
                raise BackendUnavailableError(f"the cluster failed: {_line(error)}") from None

    def _require_workers(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        while not self._client.nthreads():
            if time.monotonic() > deadline:
                raise BackendUnavailableError(f"the cluster had no worker for {patience:g} seconds")
            time.sleep(0.2)


@contextmanager
def connected(address: str, plan: Plan) -> Iterator[Cluster]:
    try:
        import distributed
    except ImportError:
        raise BackendUnavailableError(
            "--scheduler needs the dask extra: install the package `distributed`"
        ) from None
    # Dask would log a traceback for each thing that is reported here in a line.
    logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call,unused-ignore]
    except Exception as error:
        raise ArgumentError(f"cannot reach the scheduler at {address}: {_line(error)}") from None
    cluster = Cluster(client, plan)
    try:
        yield cluster
    finally:
        cluster.close()
        with suppress(Exception):
            client.close(timeout=_CONNECT_SECONDS)  # type: ignore[no-untyped-call,unused-ignore]


def _line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def _require_alike(one: Versions, other: Versions) -> None:
    for name in {**one, **other}:
        if one.get(name) != other.get(name):
            raise ArgumentError(
                f"the cluster's workers differ in {name}: {one.get(name)} and {other.get(name)}"
            )
