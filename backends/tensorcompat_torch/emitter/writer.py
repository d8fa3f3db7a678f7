"""Writes the code and its weights into a folder, and loads them as their user would."""

from __future__ import annotations

import runpy
from collections.abc import Mapping
from pathlib import Path

from tensorcompat.extend import Array, Emitter, Source
from tensorcompat.porting.emitter import Observation
from tensorcompat_torch import emitter


class TorchEmitter(Emitter):
    description = "PyTorch code"
    files = (emitter.SCRIPT, emitter.WEIGHTS)

    def write(self, path: Path) -> None:
        # Only an environment for torch has it.
        import safetensors.numpy

        self._emitted = emitted = emitter.emit(self.model)
        self._signature, self._unchecked = emitted.signature, emitted.counters
        (path / emitter.SCRIPT).write_bytes(self.formatted(emitted.code).encode())
        (path / emitter.WEIGHTS).write_bytes(safetensors.numpy.save(emitted.arrays()))

    def load(self, path: Path) -> Source:
        from tensorcompat_torch.frontend.source import TorchSource

        return TorchSource(runpy.run_path(str(path / emitter.SCRIPT))["load"]())

    def _as_in_source(self, found: Observation) -> Observation:
        return self._emitted.as_in_source(found)

    def _as_written(self, weights: Mapping[str, Array]) -> Mapping[str, Array]:
        return {
            key: laid.arranged(weights[laid.name]).reshape(laid.shape)
            for key, laid in self._emitted.members.sources.items()
            if laid.name in weights
        }
