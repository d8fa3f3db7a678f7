"""The parent's side: starts a worker, talks to it, and tells how it ended."""

from __future__ import annotations

import importlib.util
import json
import mmap
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, Any

from tensorcompat.core import plugins
from tensorcompat.core.errors import ArgumentError, BackendUnavailableError
from tensorcompat.workers import codec

START_TIMEOUT = 300.0
# By then a framework has loaded what it imports only on first use.
_WARM_UP_REPLIES = 200
_ALLOWED_GROWTH = 48 * 2**20

_BOOTSTRAP = Path(__file__).with_name("bootstrap.py")


class WorkerLostError(Exception):
    """The worker died or hung. It starts again with the next request."""

    def __init__(self, message: str, *, timed_out: bool) -> None:
        super().__init__(message)
        self.timed_out = timed_out


class Worker:
    """One backend in a child process. Use it as a context manager, so that the child ends.

    `python` is another interpreter, which is lent only tensorcompat and its plug-ins.
    """

    def __init__(
        self, backend: str, *, timeout: float, python: str | None = None, device: str | None = None
    ) -> None:
        self.backend = backend
        self.python = python
        self.device = device
        self.timeout = timeout
        # Workers that run side by side on small tensors would only spin in thread pools.
        self.one_thread = True
        self._process: subprocess.Popen[bytes] | None = None
        self._channel: socket.socket
        self._log: IO[bytes]
        self._info: dict[str, Any] = {}
        self._greeted = False
        self._abandoned = False
        self._replies = 0
        self._usual_memory: int | None = None

    def __enter__(self) -> Worker:
        self._launch()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def info(self) -> dict[str, Any]:
        """The backend's version, dtypes, modes and device. Raises BackendUnavailableError."""
        if not self._info:
            self._connect()
        return self._info

    def send(self, function: str, **arguments: Any) -> None:
        """Starts the generator `module:name(backend, **arguments)`. `receive` gets its items."""
        self._connect()
        try:
            self._channel.sendall(codec.pack({"function": function, "arguments": arguments}))
        except OSError:
            return  # The next `receive` reports how the worker ended.

    def receive(self) -> Any:
        self._replies += 1
        try:
            return codec.receive(self._channel)
        except TimeoutError:
            waited = self._channel.gettimeout()
            self.stop()
            raise WorkerLostError(f"no answer in {waited:g} seconds", timed_out=True) from None
        except (EOFError, OSError):
            raise WorkerLostError(self._post_mortem(), timed_out=False) from None

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._channel.close()
            self._log.close()
            self._process = None

    def renew_if_grown(self) -> None:
        """Replaces a process that has kept too much memory. Call it when no reply is due.

        Frameworks cache something for each shape, and hold on to their largest buffers.
        """
        if self._process is None:
            return
        held = _private_memory(self._process.pid)
        if self._usual_memory is None:
            self._usual_memory = held if self._replies >= _WARM_UP_REPLIES else None
        elif held > self._usual_memory + max(_ALLOWED_GROWTH, self._usual_memory // 4):
            self.stop()
            self._launch()

    def abandon(self) -> None:
        """Ends the process for good. Unlike `stop`, it may be called from another thread."""
        self._abandoned = True
        if (process := self._process) is not None:
            process.kill()

    def _launch(self) -> None:
        if self._abandoned:
            raise BackendUnavailableError(f"the worker for {self.backend} was stopped")
        self._channel, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._greeted, self._replies, self._usual_memory = False, 0, None
        orders = {"descriptor": theirs.fileno(), "backend": self.backend, "device": self.device}
        imports = _to_lend() if self.python else {"path": [*map(str, sys.path)]}
        python = self.python or sys.executable
        try:
            self._process = subprocess.Popen(
                [python, "-c", _BOOTSTRAP.read_text(), json.dumps(orders | imports)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=_environment(foreign=self.python is not None, one_thread=self.one_thread),
                # Ctrl-C then reaches the parent alone, which ends its workers in order.
                start_new_session=True,
            )
        except OSError as error:
            self._channel.close()
            self._log.close()
            raise BackendUnavailableError(f"cannot run {python}: {error.strerror}") from None
        finally:
            theirs.close()

    def _connect(self) -> None:
        if self._process is None:
            self._launch()
        if self._greeted:
            return
        self._channel.settimeout(START_TIMEOUT)
        try:
            greeting = self.receive()
        except WorkerLostError as error:
            raise BackendUnavailableError(f"{self.backend} failed to load ({error})") from None
        if "error" in greeting:
            self.stop()
            kind = ArgumentError if greeting["wrong_call"] else BackendUnavailableError
            raise kind(greeting["error"])
        self._channel.settimeout(self.timeout)
        self._info, self._greeted = greeting, True

    def _post_mortem(self) -> str:
        assert self._process is not None
        try:
            status = self._process.wait(5)
        except subprocess.TimeoutExpired:
            status = -signal.SIGKILL
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 8000, 0))
        lines = self._log.read().decode(errors="replace").splitlines()
        self.stop()
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        # What comes before "Check failed" is a time and a thread, which no run repeats.
        telling = [
            re.sub(".*(?=Check failed)", "", line).strip()
            for line in lines
            if "Check failed" in line or "Error" in line
        ]
        return f"the process died ({how})" + (f": {telling[-1][:300]}" if telling else "")


def _private_memory(pid: int) -> int:
    """The resident bytes that are not those of a file, or 0 where the system does not tell."""
    try:
        _, resident, shared, *_ = Path(f"/proc/{pid}/statm").read_text().split()
    except OSError:
        return 0
    return (int(resident) - int(shared)) * mmap.PAGESIZE


def _to_lend() -> dict[str, Any]:
    records = plugins.entry_points(plugins.PLUGIN_GROUP)
    packages = ["tensorcompat", "tensorcompat_conformance"]
    packages += [f"tensorcompat_{name}" for name in plugins.BUILT_IN]
    packages += [re.split("[.:]", target)[0] for target in records.values()]
    specs = map(importlib.util.find_spec, packages)
    return {"packages": {x.name: x.origin for x in specs if x and x.origin}, "records": records}


def _environment(*, foreign: bool, one_thread: bool) -> dict[str, str]:
    hidden = plugins.variables_set_by_frameworks() + ["PYTHONPATH", "PYTHONHOME"] * foreign
    environment = {key: value for key, value in os.environ.items() if key not in hidden}
    if one_thread:
        for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            environment.setdefault(variable, "1")
    for plugin in plugins.all_plugins():
        environment = {**plugin.worker_variables, **environment}
    return environment
