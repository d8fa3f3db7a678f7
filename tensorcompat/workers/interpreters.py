"""Finds a Python of a given version on this machine.

The Makefile loads this file before anything is installed, so it uses the standard library alone.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

_DESCRIBE = "import sys; print('%d.%d' % sys.version_info[:2]); print(sys.executable)"


def find_python(version: str, uv: str | None) -> str | None:
    """The path of a working Python such as "3.10", from PATH, pyenv, uv or conda in turn.

    `uv` is the path of that program, if there is one. Nothing is downloaded.
    """
    for candidate in _candidates(version, uv):
        # A pyenv shim is on PATH even while it refuses to run, so each one is tried.
        found, _, executable = _output(candidate, "-E", "-c", _DESCRIBE).partition("\n")
        if found == version:
            return executable
    return None


def _candidates(version: str, uv: str | None) -> Iterator[str]:
    program = f"python{version}"
    yield from _existing(Path(folder, program) for folder in os.get_exec_path() if folder)
    pyenv = Path(os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"))
    yield from _existing(sorted(pyenv.glob(f"versions/*/bin/{program}"), reverse=True))
    if uv is not None:
        yield _output(uv, "python", "find", "--no-project", "--no-python-downloads", version)
    yield from _existing(Path(prefix, "bin", program) for prefix in _conda_prefixes())


def _existing(paths: Iterable[Path]) -> Iterator[str]:
    return (str(path) for path in paths if os.path.isfile(path))


def _conda_prefixes() -> Iterator[str]:
    for program in filter(None, map(shutil.which, ("conda", "mamba", "micromamba"))):
        try:
            yield from json.loads(_output(program, "env", "list", "--json"))["envs"]
        except (ValueError, KeyError, TypeError):
            continue


def _output(*command: str) -> str:
    """What the command prints, or nothing if it fails."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""
