"""Pairs the tensors that a source computes on its way with the nodes of its graph, by value."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tensorcompat.core.backend import Array, Shape
from tensorcompat.porting.verify.results import Results, Sketch
from tensorcompat.porting.verify.run_once import NODE, Key
from tensorcompat.porting.verify.tolerances import FLOAT32_SOURCE, sketch_error

# A node that is further from a tensor than this is taken for another one.
_NEAR = 1e-2


class Intermediate(NamedTuple):
    module: str
    array: Array
    sketch: Sketch


class Intermediates:
    def __init__(self) -> None:
        self.seen: list[Intermediate] = []
        self._unused: dict[Shape, list[Intermediate]] = defaultdict(list)
        self._followed: dict[int, Array | None] = {}

    def watch(self, module: str, array: Array) -> None:
        self.seen.append(Intermediate(module, array, Sketch.of(array)))
        self._unused[array.shape].append(self.seen[-1])

    def follow(self, index: int, result: Array) -> Array | None:
        """The source's tensor that is this node's result but for rounding, if there is one.

        Each serves one node, or a later node that only adds an `eps` would lose it.
        """
        if index not in self._followed:
            self._followed[index] = None
            unused = self._unused[result.shape] if result.dtype.kind == "f" else []
            sketch = Sketch.of(result)
            at, error = _nearest(np.array([x.sketch.values for x in unused]), sketch)
            if error <= FLOAT32_SOURCE.values:
                chosen, self._followed[index] = unused[at].sketch, unused[at].array
                unused[:] = [x for x in unused if (x.sketch.values != chosen.values).any()]
        return self._followed[index]

    def nearest(
        self, nodes: Results, given: Iterable[Array]
    ) -> Iterator[tuple[Intermediate, Key | None, float]]:
        """For each tensor the node that is nearest, or None for one of `given`, and the error."""
        keys: dict[Shape, list[Key | None]] = defaultdict(list)
        rows: dict[Shape, list[Array]] = defaultdict(list)
        shapes = {x.sketch.shape for x in self.seen}
        others = ((None, Sketch.of(array)) for array in given if array.shape in shapes)
        for key, sketch in (*others, *nodes.only([NODE]).sketches.items()):
            keys[sketch.shape].append(key)
            rows[sketch.shape].append(sketch.values)
        tables = {shape: np.array(rows[shape]) for shape in shapes}
        for x in self.seen:
            at, error = _nearest(tables[x.sketch.shape], x.sketch)
            yield x, keys[x.sketch.shape][at] if error < math.inf else None, error

    def paired(self, nodes: Results, given: Iterable[Array]) -> dict[Key, Sketch]:
        """What the source gave for each node that has a counterpart."""
        pairs = sorted(self.nearest(nodes, given), key=lambda pair: pair[2])
        return {key: x.sketch for x, key, error in pairs if key and error < _NEAR}


def _nearest(table: Array, sketch: Sketch) -> tuple[int, float]:
    if not len(table):
        return 0, math.inf
    at = int(np.abs(table - sketch.values).sum(1).argmin())
    return at, sketch_error(table[at], sketch.values)
