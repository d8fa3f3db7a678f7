"""Runs the source itself, to learn which sizes it takes and what a port must give."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tensorcompat.core import plugins
from tensorcompat.core.backend import Array
from tensorcompat.core.errors import PortError
from tensorcompat.core.interrupts import interruptible
from tensorcompat.ir.program import Weight, first_names
from tensorcompat.porting.source import test_inputs
from tensorcompat.porting.source.interface import Call, Examples, Sizes, Source
from tensorcompat.porting.source.seeded_random import stream
from tensorcompat.porting.verify import projections
from tensorcompat.porting.verify.run_once import NUMBER, OUTPUT, Observation, observe
from tensorcompat.porting.verify.tolerances import Expected, Trial, compare, largest_difference

# 16 of float32's last bits. It exceeds the rounding of a long sum, so that whatever ReLU another
# framework's rounding flips, one of the two nudges flips too.
NUDGE = 2.0**-19
# A norm divides a constant input's errors by the root of its `eps`, which gives more than this.
_AMPLIFIED = 10
_SIGNS = np.where(stream((4099,), 5) < 0.5, -1, 1).astype(np.float32)


class SourceFailedError(PortError):
    """The original itself raised."""


class SourceRunner:
    def __init__(self, source: Source, weights: Mapping[str, Weight]) -> None:
        self.source, self.weights = source, weights

    @interruptible
    def observe(self, call: Call, *, gradients: bool = True) -> Observation:
        backend = plugins.load_backend(self.source.backend)
        gradients &= self.source.has_gradients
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

    def repeats(self, trial: Trial, examples: Examples, mode: str) -> bool:
        """Whether it gives in `mode` what it gave in a trial of the other."""
        found = self.observe(examples.call(mode, trial.sizes, trial.recipes))
        return all(comparison.ok for comparison in compare(trial, found))

    def trial(
        self,
        examples: Examples,
        mode: str,
        sizes: Sizes,
        recipes: Sequence[str],
        kinds: Sequence[str],
        *,
        gradients: bool = True,
        noise: bool = True,
    ) -> Trial:
        """`kinds` has each input's boldest recipe, which tells whether it may be nudged."""
        call = examples.call(mode, sizes, recipes)
        found = self.observe(call, gradients=gradients)
        outputs = {name: array for (kind, name), array in found.items() if kind == OUTPUT}
        numbers = {key[1]: float(found.pop(key)) for key in list(found) if key[0] == NUMBER}
        expected = {key: Expected(x.shape, projections.sketch(x), 0.0) for key, x in found.items()}
        element_noise = dict.fromkeys(outputs, 0.0)
        del found
        for nudged in self._nudged_calls(call, kinds, outputs) if noise else ():
            for key, array in self.observe(nudged, gradients=gradients).items():
                if key in expected:
                    moved = projections.distance(projections.sketch(array), expected[key].sketch)
                    expected[key] = expected[key]._replace(noise=max(moved, expected[key].noise))
                if key[0] == OUTPUT and key in expected and array.shape == expected[key].shape:
                    moved = largest_difference(array, outputs[key[1]])
                    element_noise[key[1]] = max(element_noise[key[1]], moved)
        return Trial(mode, dict(sizes), tuple(recipes), expected, outputs, element_noise, numbers)

    def _nudged_calls(
        self, call: Call, kinds: Sequence[str], outputs: Mapping[str, Array]
    ) -> Iterator[Call]:
        """No factor moves zeros. That keeps their ties exact, but would hide a norm's noise."""

        def moved(nudge: float, move: Callable[[Array, float], Array]) -> Call:
            pairs = zip(call.arrays, kinds, strict=True)
            arrays = [move(x, nudge) if kind in test_inputs.CONTINUOUS else x for x, kind in pairs]
            return replace(call, arrays=arrays, weights=self._nudged_weights[nudge])

        has_zeros = any(
            k in test_inputs.CONTINUOUS and not x.any()
            for x, k in zip(call.arrays, kinds, strict=True)
        )
        lifts = has_zeros and self._amplifies(moved(NUDGE, _lifted), outputs)
        return (moved(nudge, _lifted if lifts else _nudged) for nudge in (NUDGE, -NUDGE))

    def _amplifies(self, nudged: Call, outputs: Mapping[str, Array]) -> bool:
        found = self.observe(nudged, gradients=False)
        return any(
            found[OUTPUT, name].shape == x.shape
            and largest_difference(found[OUTPUT, name], x) > _AMPLIFIED * NUDGE
            for name, x in outputs.items()
        )

    @cached_property
    def _nudged_weights(self) -> dict[float, dict[str, Array]]:
        """A frozen parameter may be a table of indices, so it stays as it is."""
        trained = {n: w.array for n, w in first_names(self.weights).items() if w.role == "trained"}
        return {
            nudge: {name: _nudged(array, nudge) for name, array in trained.items()}
            for nudge in (NUDGE, -NUDGE)
        }


def _lifted(array: Array, nudge: float) -> Array:
    """Nudged; of all zeros, half are raised. A negative might be no valid input."""
    if array.any():
        return _nudged(array, nudge)
    return np.asarray(np.resize(np.maximum(nudge * _SIGNS, 0), array.shape), array.dtype)


def _nudged(array: Array, nudge: float) -> Array:
    return np.asarray(array * np.resize(1 + nudge * _SIGNS, array.shape), array.dtype)
