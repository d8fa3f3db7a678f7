"""A captured model: what `tc.capture` and `tc.load` return."""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorcompat.core import interrupts, plugins
from tensorcompat.core.backend import Array
from tensorcompat.core.errors import ArgumentError
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.program import Program, Weight
from tensorcompat.ir.types import Type, types_of
from tensorcompat.porting import ported_module
from tensorcompat.porting.source.interface import Examples
from tensorcompat.porting.verify.tolerances import Trial
from tensorcompat.porting.verify.verifier import Progress, Report, Verifier, silent


class Model:
    """A graph of ops with its weights, and what its source gave. It belongs to no framework."""

    def __init__(
        self,
        program: Program,
        weights: dict[str, Weight],
        example: Sequence[Array],
        trials: list[Trial],
        mode: str,
        origin: dict[str, str],
    ) -> None:
        self._program, self._weights, self._trials = program, weights, trials
        self._examples = Examples(program.signature, example)
        self._mode, self._origin = mode, origin

    @property
    def weights(self) -> dict[str, Array]:
        """The model's own arrays, under the source's names. Tied names give the same array."""
        return {name: weight.array for name, weight in self._weights.items()}

    def build(self, backend: str, *, device: Any = None) -> Any:
        """A host with copies of the weights, in the source's mode, and called as the source was."""
        name = plugins.load_backend(backend).name
        return ported_module.build(self._program, self._weights, name, self._mode, device)

    def verify(self, backend: str) -> Report:
        """Compares outputs, buffers and gradients on `backend` with those that the source gave.

        A framework that is not installed here runs in its managed environment, if there is one.
        """
        plugins.require_known(backend)
        if backend in plugins.available_backends():
            return self._verify_here(backend)
        report: Report = _module("remote").verify(self, backend)
        return report

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one safetensors file. If that fails, `path` stays as it was."""
        _module("model_file.storage").write(self, _as_path(path))

    def _types(self, graph: Graph) -> list[Type]:
        """The type of each node of one of its graphs, or of one that a pass has made of it."""
        return types_of(graph, self._program.signature, self._weights, self._examples.sizes)

    @interrupts.held()
    def _verify_here(self, backend: str, progress: Progress = silent) -> Report:
        verifier = Verifier(self._program, self._weights, self._examples, backend)
        return verifier.verify(self._trials, progress)

    def __repr__(self) -> str:
        slots = self._program.signature.slots
        inputs = ", ".join(f"{slot.name} {slot.describe_shape()}" for slot in slots)
        return f"<{self._origin['name']} from {self._origin['backend']}, taking {inputs}>"


def load(path: str | os.PathLike[str]) -> Model:
    """Reads a file that `save` wrote. Nothing in it is executed; a damaged one is a FormatError.

    >>> import tempfile
    >>> model = tc.capture(tc.nn.build(tc.nn.Linear(3, 2), "numpy"), (tc.ones(1, 3),))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/linear.safetensors")
    ...     tc.load(f"{folder}/linear.safetensors").verify("numpy").ok
    True
    """
    model: Model = _module("model_file.storage").read(_as_path(path))
    return model


def _module(name: str) -> Any:
    """These build on Model, and need packages that a worker lacks."""
    return importlib.import_module(f"{__package__}.{name}")


def _as_path(path: Any) -> Path:
    if not isinstance(path, (str, os.PathLike)):
        raise ArgumentError(f"path must be a string or a Path; got {type(path).__name__}")
    if "\0" in (text := os.fsdecode(path)):
        raise ArgumentError(f"path must hold no null character; got {text!r}")
    return Path(os.path.expanduser(text))
