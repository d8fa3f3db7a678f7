"""What a capture yields, a model file holds, and a worker is sent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat.core import interrupts, plugins
from tensorcompat.core.backend import Array
from tensorcompat.ir.program import Program, Weight
from tensorcompat.nn.runtime.built_module import BuiltModule
from tensorcompat.porting import ported_module
from tensorcompat.porting.source.interface import Examples
from tensorcompat.porting.verify.report import Progress, Report, silent
from tensorcompat.porting.verify.trials import Trial
from tensorcompat.porting.verify.verifier import Verifier


class Captured:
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

    def build(self, backend: str, *, device: Any = None) -> BuiltModule:
        """A module with copies of the weights, in the source's mode, and called like it."""
        name = plugins.load_backend(backend).name
        return ported_module.build(self._program, self._weights, name, self._mode, device)

    @interrupts.held()
    def _verify_here(self, backend: str, progress: Progress = silent) -> Report:
        verifier = Verifier(self._program, self._weights, self._examples, backend)
        return verifier.verify(self._trials, progress)

    def __repr__(self) -> str:
        slots = self._program.signature.slots
        inputs = ", ".join(f"{slot.name} {slot.describe_shape()}" for slot in slots)
        return f"<{self._origin['name']} from {self._origin['backend']}, taking {inputs}>"
