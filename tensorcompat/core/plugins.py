"""Which plug-ins exist, and how to load them quietly."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from tensorcompat.core.backend import Backend, require_known_names
from tensorcompat.core.errors import ArgumentError, BackendUnavailableError

# A dataclass takes milliseconds to make, which `import tensorcompat` need not spend.
if TYPE_CHECKING:
    from tensorcompat.core.plugin_record import Plugin

BUILT_IN = ("numpy", "torch", "oneflow", "nnabla")
# An entry point in the first group names a Plugin, and one in the second a Backend alone.
PLUGIN_GROUP, BACKEND_GROUP = "tensorcompat.plugins", "tensorcompat.backends"

loaded: dict[str, Backend] = {}
pending_seed: list[int] = []
# In a worker that another interpreter runs: its parent's entry points in PLUGIN_GROUP.
lent: dict[str, str] = {}
_loading = threading.RLock()


@functools.cache
def built_in() -> dict[str, Plugin]:
    return {name: resolved(f"tensorcompat_{name}:plugin") for name in BUILT_IN}


@functools.cache
def outside() -> dict[str, Plugin]:
    """Those that other packages register. Finding them reads the metadata of every package."""
    from tensorcompat.core.plugin_record import Plugin

    found = {name: Plugin(name=name, backend=x) for name, x in entry_points(BACKEND_GROUP).items()}
    for name, target in (entry_points(PLUGIN_GROUP) | lent).items():
        # A broken one must not stop the others. Taken for a backend, it tells its fault when used.
        found[name] = Plugin(name=name, backend=target)
        with suppress(Exception):
            if isinstance(record := resolved(target), Plugin) and record.name == name:
                found[name] = record
    return dict(sorted(found.items()))


def entry_points(group: str) -> dict[str, str]:
    from importlib import metadata

    found = metadata.entry_points(group=group)
    return {point.name: point.value for point in found if point.name not in BUILT_IN}


def resolved(target: str) -> Any:
    module, _, attribute = target.partition(":")
    return getattr(importlib.import_module(module), attribute)


def all_plugins() -> list[Plugin]:
    return [*built_in().values(), *outside().values()]


def find(name: str) -> Plugin | None:
    return built_in().get(name) or outside().get(name)


def backend_names() -> list[str]:
    return [plugin.name for plugin in all_plugins() if plugin.backend]


def available_backends() -> list[str]:
    """The names of the backends that are installed. No framework is imported to find out.

    >>> "numpy" in tc.available_backends()
    True
    """
    return [name for name in backend_names() if is_installed(name)]


def is_installed(name: str) -> bool:
    """Whether this interpreter has the plug-in and its framework."""
    return (plugin := find(name)) is not None and all(map(_can_import, plugin.imports[:1]))


def backends_for(packages: set[str]) -> list[str]:
    """Those that may own a type whose classes come from these packages."""
    return [name for name, x in built_in().items() if not packages.isdisjoint(x.imports)] or [
        name
        for name, x in outside().items()
        if x.backend and (not x.imports or x.imports[0] in sys.modules)
    ]


@functools.cache
def framework_packages() -> frozenset[str]:
    return frozenset(package for plugin in all_plugins() for package in plugin.imports)


def variables_set_by_frameworks() -> list[str]:
    return [name for plugin in all_plugins() for name in plugin.sets_variables]


def load_backend(name: str) -> Backend:
    """The backend of this name. Its framework is imported on first use."""
    if isinstance(name, str) and name in loaded:
        return loaded[name]
    require_known(name)
    plugin = find(name)
    assert plugin is not None and plugin.backend is not None
    with _loading:
        load_framework(plugin)
        with loading(name):
            if not isinstance(backend := resolved(plugin.backend), Backend):
                raise TypeError(f"{plugin.backend} is neither a Backend nor a Plugin of that name")
            if name not in BUILT_IN:
                require_known_names(backend)
        if pending_seed and name not in loaded:
            backend.manual_seed(pending_seed[0])
        loaded[name] = backend
    return backend


def load_framework(plugin: Plugin) -> None:
    if not is_installed(plugin.name):
        raise BackendUnavailableError(f"{plugin.name} is not installed; run `tensorcompat doctor`")
    if plugin.imports and plugin.imports[0] not in sys.modules:
        with _loading, loading(plugin.name), _side_effects_contained(plugin):
            importlib.import_module(plugin.imports[0])


def runs_on(name: str) -> str:
    """The backend that does a plug-in's computing: its own, or else NumPy."""
    return "numpy" if (plugin := find(name)) and not plugin.backend else name


def version_of(plugin: Plugin) -> str:
    """Loads the backend, or else the framework. It is empty for a plug-in that has neither."""
    if plugin.backend:
        return load_backend(plugin.name).version
    load_framework(plugin)
    return getattr(sys.modules[plugin.imports[0]], "__version__", "") if plugin.imports else ""


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise BackendUnavailableError(
            f"{name} failed to load ({type(error).__name__}: {error}); run `tensorcompat doctor`"
        ) from error


def require_known(name: object) -> None:
    if not isinstance(name, str) or (name not in BUILT_IN and name not in backend_names()):
        raise ArgumentError(f"backend must be one of {', '.join(backend_names())}; got {name!r}")


def load_imported_frameworks() -> None:
    """Loads the backend of each framework that the program has imported itself."""
    for plugin in all_plugins():
        if plugin.backend and plugin.imports and sys.modules.get(plugin.imports[0]) is not None:
            load_backend(plugin.name)


def _can_import(framework: str) -> bool:
    if framework in sys.modules:
        return sys.modules[framework] is not None
    spec = importlib.util.find_spec(framework)
    # A mere folder of that name, such as a source checkout, has no origin.
    return spec is not None and spec.origin is not None


@contextmanager
def _side_effects_contained(plugin: Plugin) -> Iterator[None]:
    """Keeps the terminal quiet, and logging and the environment as they were."""
    import logging

    root = logging.getLogger()
    level, handlers = root.level, root.handlers[:]
    unset = [name for name in plugin.sets_variables if name not in os.environ]
    # With a handler in place, a framework's call of basicConfig does nothing.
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
