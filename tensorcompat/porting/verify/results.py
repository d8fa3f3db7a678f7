"""What one run of a model gave, in a form that is small enough to keep."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tensorcompat.core.backend import Array, Shape
from tensorcompat.porting.verify import projections
from tensorcompat.porting.verify.run_once import NUMBER, OUTPUT, Key, Observation


class Sketch(NamedTuple):
    shape: Shape
    # As `projections.sketch` gives them.
    values: Array

    @classmethod
    def of(cls, array: Array) -> Sketch:
        return cls(array.shape, projections.sketch(array))

    @property
    def magnitude(self) -> float:
        return projections.magnitude(self.values)


@dataclass
class Results:
    sketches: dict[Key, Sketch]
    # Whole outputs, by name.
    outputs: dict[str, Array] = field(default_factory=dict)
    # The Python numbers among the results, by name.
    numbers: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, found: Observation) -> Results:
        return cls(
            {key: Sketch.of(array) for key, array in found.items() if key[0] != NUMBER},
            {name: array for (kind, name), array in found.items() if kind == OUTPUT},
            {name: float(array) for (kind, name), array in found.items() if kind == NUMBER},
        )

    def only(self, kinds: Collection[str]) -> Results:
        return replace(self, sketches={k: x for k, x in self.sketches.items() if k[0] in kinds})

    def without(self, names: Collection[str]) -> Results:
        return replace(self, sketches={k: x for k, x in self.sketches.items() if k[1] not in names})
