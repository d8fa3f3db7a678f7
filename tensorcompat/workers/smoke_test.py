"""Whether a worker's backend really computes."""

from __future__ import annotations

from collections.abc import Iterator

from tensorcompat import ops
from tensorcompat.autodiff.transforms import grad
from tensorcompat.core import tensors
from tensorcompat.core.backend import Backend
from tensorcompat.core.errors import BackendUnavailableError
from tensorcompat.workers.client import Worker, WorkerLostError


def trouble_with(worker: Worker) -> str | None:
    try:
        worker.send(f"{__name__}:{differentiate_a_square.__name__}")
        slope = worker.receive()
    except (BackendUnavailableError, WorkerLostError) as error:
        return str(error)
    return None if slope == 6 else f"gives {slope} as the slope of x * x at 3"


def differentiate_a_square(backend: Backend) -> Iterator[float]:
    x = tensors.asarray(3.0, backend.name)
    yield float(tensors.to_numpy(grad(lambda x: ops.mul(x, x))(x)))
