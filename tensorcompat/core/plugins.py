"""Which backends exist, and how to load them quietly."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tensorcompat.core.backend import Backend
from tensorcompat.core.errors import ArgumentError, BackendUnavailableError

BUILT_IN = ("numpy", "torch", "oneflow", "nnabla")
ENTRY_POINT_GROUP = "tensorcompat.backends"
# OneFlow sets these on import. A child process that inherits them would join the wrong job.
RANK_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")

loaded: dict[str, Backend] = {}
pending_seed: list[int] = []
_loading = threading.RLock()


@functools.cache
def plugins() -> dict[str, str]:
    """The `module:attribute` of each backend that another package registers."""
    from importlib.metadata import entry_points

    found = entry_points(group=ENTRY_POINT_GROUP)
    return {point.name: point.value for point in found if point.name not in BUILT_IN}


def backend_names() -> list[str]:
    return [*BUILT_IN, *sorted(plugins())]


def available_backends() -> list[str]:
    """The names of the backends that are installed. No framework is imported to find out.

    >>> "numpy" in tc.available_backends()
    True
    """
    return [name for name in backend_names() if name not in BUILT_IN or _is_installed(name)]


def load_backend(name: str) -> Backend:
    """The backend of this name. Its framework is imported on first use."""
    if isinstance(name, str) and name in loaded:
        return loaded[name]
    require_known(name)
    if name in BUILT_IN and not _is_installed(name):
        raise BackendUnavailableError(f"{name} is not installed; run `tensorcompat doctor`")
    target = f"tensorcompat_{name}.backend:backend" if name in BUILT_IN else plugins()[name]
    module, _, attribute = target.partition(":")
    with _loading:
        try:
            if name in BUILT_IN and name not in sys.modules:
                with _side_effects_contained():
                    importlib.import_module(name)
            backend: Backend = getattr(importlib.import_module(module), attribute)
        except Exception as error:
            raise BackendUnavailableError(
                f"{name} failed to load ({type(error).__name__}: {error}); "
                "run `tensorcompat doctor`"
            ) from error
        if pending_seed and name not in loaded:
            backend.manual_seed(pending_seed[0])
        loaded[name] = backend
    return backend


def require_known(name: object) -> None:
    if not isinstance(name, str) or (name not in BUILT_IN and name not in backend_names()):
        raise ArgumentError(f"backend must be one of {', '.join(backend_names())}; got {name!r}")


def load_imported_frameworks() -> None:
    """Loads the adapter of each framework that the program has imported itself."""
    for name in BUILT_IN:
        if sys.modules.get(name) is not None:
            load_backend(name)


def _is_installed(framework: str) -> bool:
    if framework in sys.modules:
        return sys.modules[framework] is not None
    spec = importlib.util.find_spec(framework)
    # A mere folder of that name, such as a source checkout, has no origin.
    return spec is not None and spec.origin is not None


@contextmanager
def _side_effects_contained() -> Iterator[None]:
    """Keeps the terminal quiet, and logging and the environment as they were."""
    import logging

    root = logging.getLogger()
    level, handlers = root.level, root.handlers[:]
    unset = [name for name in RANK_VARIABLES if name not in os.environ]
    # With a handler in place, nnabla's call of basicConfig does nothing.
    root.handlers[:] = [logging.NullHandler()]
    try:
        with _silenced(1), _silenced(2):
            yield
    finally:
        root.setLevel(level)
        root.handlers[:] = handlers
        for name in unset:
            os.environ.pop(name, None)


@contextmanager
def _silenced(descriptor: int) -> Iterator[None]:
    """Redirects the descriptor itself, since native libraries bypass `sys.stderr`."""
    try:
        saved = os.dup(descriptor)
    except OSError:
        yield
        return
    _flush_streams()
    with open(os.devnull, "wb") as sink:
        os.dup2(sink.fileno(), descriptor)
    try:
        yield
    finally:
        _flush_streams()
        os.dup2(saved, descriptor)
        os.close(saved)


def _flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream is not None and not stream.closed:
            stream.flush()
