"""The child's side: loads one backend, then runs the functions that its parent names."""

from __future__ import annotations

import importlib
import os
import platform
import resource
import socket
import threading
import time
from typing import Any

from tensorcompat.errors import Error
from tensorcompat.registry import load_backend
from tensorcompat.workers import codec


def serve(descriptor: int, backend_name: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    channel = socket.socket(fileno=descriptor)
    channel.sendall(codec.pack(_greeting(backend_name)))
    while True:
        try:
            request = codec.receive(channel)
        except (EOFError, OSError):
            os._exit(0)
        module, _, name = request["function"].partition(":")
        function = getattr(importlib.import_module(module), name)
        for reply in function(load_backend(backend_name), **request["arguments"]):
            channel.sendall(codec.pack(reply))


def _greeting(backend_name: str) -> dict[str, Any]:
    try:
        backend = load_backend(backend_name)
    except Error as error:
        return {"error": str(error).removesuffix("; run `tensorcompat doctor`")}
    return {
        "version": backend.version,
        "python": platform.python_version(),
        "dtypes": backend.dtypes,
        "modes": backend.modes,
        "has_backward": backend.autodiff is not None,
    }


def _exit_with_parent(parent: int) -> None:
    """A worker that hangs would never notice that its channel has closed."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
