"""What `tc.capture` and `tc.load` return: a captured model that can be verified and saved."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from tensorcompat.core import plugins
from tensorcompat.core.errors import ArgumentError
from tensorcompat.porting.captured import Captured
from tensorcompat.porting.verify.report import Report


class Model(Captured):
    """A graph of ops with its weights, and what its source gave. It belongs to no framework.

    A worker has only NumPy and its framework, so what needs more is imported where it is used.
    """

    def verify(self, backend: str) -> Report:
        """Compares outputs, buffers and gradients on `backend` with those that the source gave.

        A framework that is not installed here runs in its managed environment, if there is one.
        """
        plugins.require_known(backend)
        if backend in plugins.available_backends():
            return self._verify_here(backend)
        from tensorcompat.porting import remote

        return remote.verify(self, backend)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one safetensors file. If that fails, `path` stays as it was."""
        from tensorcompat.porting.model_file import storage

        storage.write(self, _as_path(path))


def load(path: str | os.PathLike[str]) -> Model:
    """Reads a file that `save` wrote. Nothing in it is executed; a damaged one is a FormatError.

    >>> import tempfile
    >>> model = tc.capture(tc.nn.build(tc.nn.Linear(3, 2), "numpy"), (tc.ones(1, 3),))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/linear.safetensors")
    ...     tc.load(f"{folder}/linear.safetensors").verify("numpy").ok
    True
    """
    from tensorcompat.porting.model_file import storage

    x = storage.read(_as_path(path))
    return Model(x._program, x._weights, x._examples.arrays, x._trials, x._mode, x._origin)


def _as_path(path: Any) -> Path:
    if not isinstance(path, (str, os.PathLike)):
        raise ArgumentError(f"path must be a string or a Path; got {type(path).__name__}")
    if "\0" in (text := os.fsdecode(path)):
        raise ArgumentError(f"path must hold no null character; got {text!r}")
    return Path(os.path.expanduser(text))
