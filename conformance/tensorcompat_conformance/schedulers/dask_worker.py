"""A Dask worker's side of a run. It starts backend workers, so no crash reaches Dask."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tensorcompat import __version__
from tensorcompat.core.errors import BackendUnavailableError
from tensorcompat_conformance.report.results import Report, Versions, versions_of
from tensorcompat_conformance.run.plan import Job, Plan
from tensorcompat_conformance.schedulers import local

# Backend workers outlive a job, since they take seconds to start, but not a client that vanished.
_IDLE_SECONDS = 120


class _Station:
    """The backend workers that one Dask worker keeps for one run."""

    def __init__(self, plan: Plan) -> None:
        self.stack = ExitStack()
        self.workers = self.stack.enter_context(plan.workers())
        self.idle_timer: threading.Timer | None = None


_stations: dict[str, _Station] = {}
_released: set[str] = set()
# The oracle has state, so a process runs one job at a time however many threads Dask gives it.
_busy = threading.Lock()


@contextmanager
def _station(run: str, plan: Plan) -> Iterator[_Station]:
    with _busy:
        _require_wanted(run)
        if run not in _stations:
            _stations[run] = _Station(plan)
        station = _stations[run]
        if station.idle_timer is not None:
            station.idle_timer.cancel()
        try:
            _require_wanted(run)
            yield station
        except BaseException:
            # Replies may be left unread in the workers' channels.
            _stations.pop(run).stack.close()
            raise
        station.idle_timer = _close_later(run, _IDLE_SECONDS)


def _close_later(run: str, delay: float) -> threading.Timer:
    def close() -> None:
        with _busy:
            if run in _stations:
                _stations.pop(run).stack.close()

    timer = threading.Timer(delay, close)
    timer.daemon = True
    timer.start()
    return timer


def _require_wanted(run: str) -> None:
    if run in _released:
        raise BackendUnavailableError("the run has ended")


def greet(run: str, plan: Plan) -> tuple[str, Versions]:
    with _station(run, plan) as station:
        return __version__, versions_of(station.workers)


def work(run: str, plan: Plan, job: Job) -> Report:
    with _station(run, plan) as station:
        report = Report(plan.seed, plan.examples, backends=versions_of(station.workers))
        local.run_job(report, plan, job, station.workers, lambda op, count: _require_wanted(run))
        return report


def release(run: str) -> None:
    """Runs in Dask's event loop, so it must not wait for the job that is under way."""
    _released.add(run)
    if (station := _stations.get(run)) is not None:
        for worker in station.workers:
            worker.abandon()
    _close_later(run, 0)
