"""The child's side: loads one plug-in, then runs the functions that its parent names."""

from __future__ import annotations

import os
import platform
import resource
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import numpy as np

from tensorcompat.core import plugins, tensors
from tensorcompat.core.backend import Backend, has_backward
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.errors import ArgumentError, BackendUnavailableError, Error
from tensorcompat.workers import codec

_channels: list[socket.socket] = []


def tell(message: Any) -> None:
    """Sends a reply from deep inside a function, where it cannot yield."""
    _channels[0].sendall(codec.pack(message))


def serve(descriptor: int, name: str, device: str | None) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _yield_to_others()
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    _channels.append(channel := socket.socket(fileno=descriptor))
    channel.sendall(codec.pack(_greeting(name, device)))
    while True:
        try:
            request = codec.receive(channel)
        except (EOFError, OSError):
            os._exit(0)
        function = plugins.resolved(request["function"])
        for reply in function(plugins.load_backend(plugins.runs_on(name)), **request["arguments"]):
            channel.sendall(codec.pack(reply))


def _yield_to_others() -> None:
    """Keeps a thread that wakes from taking the core of the one that woke it.

    A thread that waits for a kernel's result would then spin, for the very one it displaced.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _greeting(name: str, device: str | None) -> dict[str, Any]:
    try:
        return description(name, device)
    except Error as error:
        message = " ".join(str(error).removesuffix("; run `tensorcompat doctor`").split())
        return {"error": message, "wrong_call": isinstance(error, ArgumentError)}


def description(name: str, device: str | None) -> dict[str, Any]:
    """Loads the plug-in, and gives what `Worker.info` holds."""
    backend = plugins.load_backend(backend_name := plugins.runs_on(name))
    plugin = plugins.find(name)
    assert plugin is not None
    # Tensors are made by the backend's own name, so under another the wrong one would run.
    if not isinstance(backend, Backend) or getattr(backend, "name", None) != backend_name:
        raise BackendUnavailableError(
            f"the entry point {backend_name} must give a Plugin or an instance of a Backend "
            "with that name"
        )
    if unknown := [op for op in backend.native_calls if op not in OPS]:
        raise ArgumentError(f"the native_calls of {name} include {unknown[0]!r}, which is no op")
    return {
        "version": plugins.version_of(plugin),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "device": _usable_device(backend, device),
        "dtypes": backend.dtypes,
        "modes": backend.modes,
        "has_backward": has_backward(backend),
        "native_calls": list(backend.native_calls),
    }


def _usable_device(backend: Backend, device: str | None) -> str | None:
    """None if the backend has no devices to choose from."""
    if device is None or type(backend).parse_device is Backend.parse_device:
        return None
    backend.parse_device(device)
    try:
        tensors.to_numpy(tensors.asarray(0.0, backend.name, device=device))
    except Exception as error:
        raise ArgumentError(f"{backend.name} cannot use the device {device}: {error}") from None
    return device


def _exit_with_parent(parent: int) -> None:
    """A worker that hangs would never notice that its channel has closed."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
