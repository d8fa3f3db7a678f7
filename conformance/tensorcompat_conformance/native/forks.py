"""The worker's part: runs a program, where it can in a fork, which is cheap to lose."""

from __future__ import annotations

import ctypes
import functools
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from tensorcompat.core.backend import Array, Backend
from tensorcompat.workers import codec
from tensorcompat.workers.client import Worker, WorkerLostError

# These would wait for OneFlow's thread pool, which a fork lacks.
_THREADED = ("argmax", "argmin", "max", "min", "median", "multinomial", "topk")
_PR_SET_PDEATHSIG = 1


def can_fork(worker: Worker, op: str) -> bool:
    """torch seldom dies, and a device's context does not survive a fork."""
    forkable = worker.backend == "nnabla" or (worker.backend == "oneflow" and op not in _THREADED)
    return forkable and sys.platform == "linux" and worker.info["device"] is None


def execute(
    backend: Backend, text: str, arrays: Sequence[Array], timeout: float, forked: bool, last: bool
) -> Iterator[dict[str, Any]]:
    """`last` ends the fork if the program gives a result, since it may have damaged memory."""
    if not forked:
        yield _outcome(text, arrays)
        return
    fork = _fork_of(backend.name)
    fork.timeout = timeout
    try:
        reply = fork.run(text, arrays)
    except WorkerLostError as lost:
        reply = {"lost": str(lost), "timed_out": lost.timed_out}
    if last and "error" not in reply:
        fork.stop()
    fork.renew_if_grown()
    yield reply


def _outcome(text: str, arrays: Sequence[Array]) -> dict[str, Any]:
    scope: dict[str, Any] = {"np": np, "inf": np.inf, "nan": np.nan, "arrays": arrays}
    try:
        exec(text, scope)
        return {"arrays": [np.array(x) for x in scope["results"]], "complaint": None}
    except Exception as error:
        return {"error": type(error).__name__, "message": str(error)}


class _Process:
    """As much of `Popen` as a `Worker` uses."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._status: int | None = None

    def kill(self) -> None:
        if self._status is None:
            os.kill(self.pid, signal.SIGKILL)

    def wait(self, timeout: float | None = None) -> int:
        if self._status is None:
            self._status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self._status


class _Fork(Worker):
    """A copy of this process, which has the framework loaded already."""

    def run(self, text: str, arrays: Sequence[Array]) -> Any:
        self._connect()
        self._channel.settimeout(self.timeout)
        # What earlier programs printed must not be taken for this one's last words.
        os.ftruncate(self._log.fileno(), 0)
        os.lseek(self._log.fileno(), 0, os.SEEK_SET)
        self.send("", text=text, arrays=arrays)
        return self.receive()

    def _launch(self) -> None:
        self._channel, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._greeted, self._replies, self._usual_memory = True, 0, None
        parent = os.getpid()
        with theirs:
            if not (pid := os.fork()):
                self._serve(theirs, parent)
        self._process = _Process(pid)  # type: ignore[assignment]

    def _serve(self, channel: socket.socket, parent: int) -> NoReturn:
        try:
            # A fork that hangs would otherwise outlive its worker.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            for stream in (1, 2):
                os.dup2(self._log.fileno(), stream)
            while os.getppid() == parent:
                channel.sendall(codec.pack(_outcome(**codec.receive(channel)["arguments"])))
        finally:
            os._exit(1)


@functools.cache
def _fork_of(backend: str) -> _Fork:
    return _Fork(backend, timeout=0)
