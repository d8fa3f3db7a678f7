"""Starts each backend where it can run: in a named interpreter, this one, or its managed one."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from tensorcompat.core.errors import ArgumentError, BackendUnavailableError
from tensorcompat.core.plugins import available_backends, backend_names, is_installed, runs_on
from tensorcompat.workers import environments
from tensorcompat.workers.client import Worker


class NotLoadedError(BackendUnavailableError):
    """Says which backend, so that a command can add the remedy."""

    backend: str


def _not_loaded(backend: str, message: str) -> NotLoadedError:
    error = NotLoadedError(message)
    error.backend = backend
    return error


def usable_backends(named: Iterable[str] = ()) -> list[str]:
    """The backends that are installed, have a managed environment, or are `named`."""
    named = [name for name in named if runs_on(name) == name]
    present = {*available_backends(), *filter(environments.python_of, backend_names()), *named}
    return [name for name in dict.fromkeys([*backend_names(), *named]) if name in present]


def interpreter(path: str) -> str:
    """The program that a user means by a path, a name on PATH or an environment's folder."""
    expanded = os.path.expanduser(path)
    found = shutil.which(expanded) or shutil.which(os.path.join(expanded, "bin", "python"))
    if found is None:
        raise ArgumentError(f"there is no interpreter at {path}")
    # Following the link would leave a virtual environment.
    return os.path.abspath(found)


def worker_for(
    backend: str, *, timeout: float, python: str | None = None, device: str | None = None
) -> Worker:
    if python is not None:
        python = interpreter(python)
    elif not is_installed(backend):
        python = environments.python_of(backend)
        if python is None:
            raise _not_loaded(backend, f"{backend} is not installed")
    return Worker(backend, timeout=timeout, python=python, device=device)


def require(backend: str, python: str | None) -> None:
    """Fails before long work does, if the backend has no interpreter to run in."""
    worker_for(backend, timeout=0, python=python)


def load(worker: Worker) -> None:
    """Waits for the backend. One that is broken here is tried in its managed environment."""
    try:
        worker.info  # noqa: B018
    except BackendUnavailableError as error:
        managed = environments.python_of(worker.backend)
        if worker.python is None and managed is not None:
            worker.python = managed
            return load(worker)
        if worker.python not in (None, managed):
            raise BackendUnavailableError(f"in {worker.python}, {error}") from None
        raise _not_loaded(worker.backend, str(error)) from None
    return None


@contextmanager
def running(
    backends: Sequence[str], pythons: Mapping[str, str], *, timeout: float, device: str | None
) -> Iterator[list[Worker]]:
    """A loaded worker for each backend. They all end when the block does."""
    workers = [
        worker_for(name, timeout=timeout, python=pythons.get(name), device=device)
        for name in backends
    ]
    with ExitStack() as stack:
        for worker in workers:
            stack.enter_context(worker)
        for worker in workers:
            load(worker)
        if device not in (None, "cpu") and not any(worker.info["device"] for worker in workers):
            raise ArgumentError(f"{', '.join(backends)} can use only the device cpu; got {device}")
        yield workers
