"""Makes a model of the SOURCE of `tensorcompat port`, in an interpreter that can run it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from tensorcompat.core import plugins
from tensorcompat.core.errors import ArgumentError
from tensorcompat.porting import factories, remote
from tensorcompat.porting.captured import Captured
from tensorcompat.porting.model import load
from tensorcompat.porting.source.frontends import FOREIGN_SUFFIXES, frontend_for, readable_suffixes
from tensorcompat.porting.verify.report import Progress

# The backend whose worker runs in this interpreter, whatever is installed.
_HERE = "numpy"


def require_sound(source: str) -> None:
    """Refuses what can be told to be wrong without running anything."""
    path = Path(os.path.expanduser(source))
    if _is_factory(source):
        module, _, attribute = source.rpartition(":")
        is_file = module.endswith(".py")
        if is_file and not os.path.isfile(os.path.expanduser(module)):
            raise ArgumentError(f"cannot read {module}: it is missing")
        is_module = all(module.split(".")) and os.sep not in module
        if not (attribute.isidentifier() and (is_file or is_module)):
            raise ArgumentError(
                f"a factory must be named as package.module:name or file.py:name; got {source}"
            )
        return
    is_read = frontend_for(path) is not None
    if (is_read or path.suffix.lower() == ".safetensors") and not path.exists():
        raise ArgumentError(f"cannot read {source}: it is missing")
    if not is_read and (not path.is_file() or path.suffix.lower() in (*FOREIGN_SUFFIXES, ".py")):
        raise ArgumentError(
            f"SOURCE must be one of {', '.join(readable_suffixes())}, a model file or "
            f"package.module:factory; {source} is none. "
            "A factory is a function of yours that returns (model, inputs)"
        )


def file_of(source: str) -> Path:
    """The file that SOURCE names. A factory's module is looked for in the working directory."""
    if _is_factory(source):
        module = source.rpartition(":")[0]
        source = module if module.endswith(".py") else f"{module.replace('.', os.sep)}.py"
    return Path(os.path.expanduser(source))


def captured(
    source: str,
    target: str | None,
    pythons: Mapping[str, str],
    progress: Progress,
    executor: str | None = None,
) -> Captured:
    path = Path(os.path.expanduser(source))
    frontend = None if _is_factory(source) else frontend_for(path)
    if executor is not None and not (frontend and "executor" in frontend.options):
        raise ArgumentError(f"--executor is for a file with several networks; got {source}")
    if _is_factory(source):
        return _from_factory(os.path.expanduser(source), target, pythons, progress)
    if frontend is None:
        return load(path)
    name, given = frontend.plugin.name, {"path": str(path), "executor": executor}
    model: Captured = remote.run(
        name, factories.capture_file, given, python=pythons.get(name), progress=progress
    )
    return model


def _is_factory(source: str) -> bool:
    return ":" in source and not os.path.exists(os.path.expanduser(source))


def _from_factory(
    name: str, target: str | None, pythons: Mapping[str, str], progress: Progress
) -> Captured:
    """Only running it tells what it needs, so interpreters are tried in turn."""
    folders = [os.getcwd(), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    given = {"name": name, "folders": folders}
    # One that is named, and not for the target, can only be meant for the source.
    untried = [*(backend for backend in pythons if backend != target), _HERE, *pythons]
    lacks: dict[str, str] = {}
    while untried:
        backend = untried[0]
        if backend != _HERE:
            progress(f"Starting {backend}'s interpreter")
        found = remote.run(
            backend,
            factories.capture_factory,
            given,
            python=pythons.get(backend),
            progress=progress,
        )
        if isinstance(found, Captured):
            return found
        lacks[backend] = found
        needed = [
            plugin.name
            for plugin in plugins.all_plugins()
            if found in plugin.imports and not plugins.is_installed(plugin.name)
        ]
        untried = [other for other in (*needed, *untried) if other not in lacks]
    # That an interpreter lacks the framework says less than what the framework's own one lacks.
    frameworks = plugins.framework_packages()
    backend = next((other for other in lacks if lacks[other] not in frameworks), backend)
    raise ArgumentError(_not_found(name, lacks[backend], backend))


def _not_found(name: str, missing: str, backend: str) -> str:
    if f"{name.rpartition(':')[0]}.".startswith(f"{missing}."):
        return f"there is no module {missing} in this folder or on Python's path"
    place, flag = f" in {backend}'s interpreter", backend
    if backend == _HERE:
        place, flag = "", "FRAMEWORK"
    return (
        f"{name} needs the module {missing}, which is not found{place}. "
        f"To use an interpreter that has it, pass --python {flag}=PATH"
    )
