"""Managed environments: a Python with one framework, in the user's cache folder.

An environment is built under another name, tried, and then renamed. So one that exists is whole.
"""

from __future__ import annotations

import errno
import os
import re
import shutil
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import uv

from tensorcompat.core import files, plugins
from tensorcompat.core.errors import ArgumentError, BackendUnavailableError
from tensorcompat.core.plugin_record import Plugin
from tensorcompat.workers.client import Worker
from tensorcompat.workers.interpreters import find_python
from tensorcompat.workers.smoke_test import trouble_with

# For a plug-in that names no Python.
_PYTHON = "3.10"

# uv tells its reason only on the terminal. With less room than this, it is the disk.
_LEAST_ROOM = 2**24

Say = Callable[[str], None]


def installable() -> dict[str, Plugin]:
    return {plugin.name: plugin for plugin in plugins.all_plugins() if plugin.requirements}


def folder_of(backend: str) -> Path:
    return files.cache_folder() / "environments" / backend


def python_of(backend: str) -> str | None:
    """The interpreter of the backend's environment, if there is one."""
    python = _python_in(folder_of(backend))
    return python if backend in installable() and shutil.which(python) else None


def version_in(backend: str) -> str | None:
    """The framework's version, read without importing it."""
    distribution = re.split(r"[^\w.-]", installable()[backend].requirements[0])[0]
    name = re.sub(r"[-.]", "_", distribution.lower())
    records = folder_of(backend).glob(f"lib/*/site-packages/{name}-*.dist-info")
    return next((record.stem.partition("-")[2] for record in records), None)


def install(backend: str, say: Say, *, force: bool = False) -> bool:
    """Builds the environment. False if one that works is there already."""
    folder, plugin = folder_of(backend), installable()[backend]
    version = plugin.pythons[-1] if plugin.pythons else _PYTHON
    with _locked(folder, say):
        if python_of(backend) and _trouble_in(folder, backend) is None:
            return False
        _require_own(folder, force=force)
        draft = _aside(folder)
        say(f"Creating a Python {version} environment for {backend}")
        _create(draft, version)
        packages = (*plugin.requirements, *installable()["numpy"].requirements)
        say(f"Installing {', '.join(plugin.requirements)}")
        if not _uv(folder.parent, "pip", "install", "--python", _python_in(draft), *packages):
            raise BackendUnavailableError(f"uv could not install {backend}; its reason is above")
        say(f"Trying {backend}")
        if (trouble := _trouble_in(draft, backend)) is not None:
            raise BackendUnavailableError(f"the new environment does not work: {trouble}")
        _discard(folder, force=force)
        draft.rename(folder)
    return True


def remove(backend: str, say: Say, *, force: bool = False) -> bool:
    """False if there was none."""
    folder = folder_of(backend)
    with _locked(folder, say):
        return _discard(folder, force=force)


def _python_in(folder: Path) -> str:
    return str(folder / "bin" / "python")


def _aside(folder: Path) -> Path:
    """A new name each time, since the uv of an install that was killed may still be writing."""
    return folder.with_name(f".{folder.name}-{uuid.uuid4().hex}")


def _require_own(folder: Path, *, force: bool) -> None:
    """TENSORCOMPAT_HOME may name a folder in which the user keeps `environments` too."""
    if force or not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    settings = folder / "pyvenv.cfg"
    if not settings.is_file() or b"relocatable = true" not in settings.read_bytes():
        raise ArgumentError(
            f"cannot change {folder}: `tensorcompat env install` did not build it; "
            "move it away, or pass --force"
        )


def _discard(folder: Path, *, force: bool) -> bool:
    if not folder.exists():
        return False
    _require_own(folder, force=force)
    folder.rename(_aside(folder))
    return True


@contextmanager
def _locked(folder: Path, say: Say) -> Iterator[None]:
    """Keeps other installs out, and afterwards deletes all that was ever set aside."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder.with_name(f".{folder.name}.lock"))
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            say(f"Waiting for another command that is changing the {folder.name} environment")
            lock.acquire()
        try:
            yield
        finally:
            for leftover in folder.parent.glob(f".{folder.name}-*"):
                shutil.rmtree(leftover, ignore_errors=True)
            lock.release()
    except OSError as error:
        raise ArgumentError(f"cannot change {folder}: {files.reason_for(error)}") from None


def _create(draft: Path, version: str) -> None:
    # Given only a version, uv downloads that Python.
    python = find_python(version, uv.find_uv_bin()) or version
    options = ("--quiet", "--no-project", "--relocatable", "--python", python)
    if not _uv(draft.parent, "venv", *options, str(draft)):
        raise BackendUnavailableError(
            f"found no Python {version} that works, and uv could not download one. "
            f"Get one with `pyenv install {version}` or "
            f"`conda create -n py{version.replace('.', '')} python={version}`"
        )


def _uv(folder: Path, *arguments: str) -> bool:
    """uv shows its own progress. It runs in `folder`, where no project's settings apply."""
    sys.stderr.flush()
    command = [uv.find_uv_bin(), *arguments]
    failed = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL).returncode
    if failed and shutil.disk_usage(folder).free < _LEAST_ROOM:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    return not failed


def _trouble_in(folder: Path, backend: str) -> str | None:
    with Worker(backend, timeout=60, python=_python_in(folder)) as worker:
        return trouble_with(worker)
