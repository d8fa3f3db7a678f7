"""Runs the source itself, to learn which sizes it takes and what a port must give."""

from __future__ import annotations

from collections.abc import Mapping

from tensorcompat.core import plugins
from tensorcompat.core.errors import PortError
from tensorcompat.core.interrupts import interruptible
from tensorcompat.ir.program import Weight
from tensorcompat.porting.source.interface import Call, Examples, Sizes, Source
from tensorcompat.porting.verify.run_once import Observation, observe


class SourceFailedError(PortError):
    """The original itself raised."""


class SourceRunner:
    def __init__(self, source: Source, weights: Mapping[str, Weight]) -> None:
        self.source, self.weights = source, weights

    @interruptible
    def observe(self, call: Call, *, gradients: bool = True) -> Observation:
        backend = plugins.load_backend(self.source.backend)
        gradients &= self.source.has_gradients
        call.draws.restart()
        try:
            with self.source.prepared(call) as subject:
                return observe(subject, call, backend, self.weights, gradients=gradients)
        except PortError:
            raise
        except Exception as error:
            shapes = ", ".join(str(array.shape) for array in call.arrays)
            raise SourceFailedError(
                f"the source fails in {call.mode} mode on inputs of shape {shapes}: "
                f"{type(error).__name__}: {error}"
            ) from error

    def runs(self, examples: Examples, sizes: Sizes) -> bool:
        try:
            self.observe(examples.call(self.source.mode, sizes), gradients=False)
        except SourceFailedError:
            return False
        return True
