"""`tensorcompat doctor`."""

from __future__ import annotations

import platform
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack

from tensorcompat import __version__, ops, tensors
from tensorcompat.autodiff import grad
from tensorcompat.backend import Backend
from tensorcompat.cli.remedies import remedy
from tensorcompat.errors import BackendUnavailableError
from tensorcompat.registry import available_backends, backend_names
from tensorcompat.workers.client import Worker, WorkerLostError


def run(arguments: Namespace) -> int:
    """Exits with 1 if a backend is installed and does not work. A missing one is no failure."""
    print(f"tensorcompat {__version__}, Python {platform.python_version()}\n")
    installed, broken = available_backends(), False
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(name, timeout=60)) for name in installed}
        for name in backend_names():
            problem = _problem(workers[name]) if name in workers else "not installed"
            if problem is None:
                print(f"{name:10} works, version {workers[name].info['version']}")
            else:
                print(f"{name:10} {problem}\n{'':10} {remedy(name)}")
                broken |= name in workers
    return int(broken)


def _problem(worker: Worker) -> str | None:
    try:
        worker.send(f"{__name__}:{differentiate_a_square.__name__}")
        slope = worker.receive()
    except (BackendUnavailableError, WorkerLostError) as error:
        return str(error)
    return None if slope == 6 else f"gives {slope} as the slope of x * x at 3"


def differentiate_a_square(backend: Backend) -> Iterator[float]:
    x = tensors.asarray(3.0, backend.name)
    yield float(tensors.to_numpy(grad(lambda x: ops.mul(x, x))(x)))
