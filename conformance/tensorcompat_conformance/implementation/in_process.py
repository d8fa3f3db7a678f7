"""Checks a function that only this process has, such as a closure."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorcompat.core import plugins
from tensorcompat.workers import server
from tensorcompat.workers.client import Worker


class InProcessWorker(Worker):
    """It cannot survive a crash or end a hang."""

    def __init__(self, backend: str, device: str | None) -> None:
        super().__init__(backend, timeout=0, device=device)
        self._backend = plugins.load_backend(backend)
        self._info = server.description(backend, device)
        self._pending: Iterator[Any] = iter(())

    def send(self, function: str, **arguments: Any) -> None:
        self._pending = plugins.resolved(function)(self._backend, **arguments)

    def receive(self) -> Any:
        # Cases overflow on purpose, and the user's tests may take each warning for an error.
        with np.errstate(all="ignore"):
            return next(self._pending)
