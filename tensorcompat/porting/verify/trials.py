"""A trial: how to call a model, and what must come of it. Model files hold them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.program import Weight
from tensorcompat.porting.source import test_inputs
from tensorcompat.porting.source.interface import Call, Examples
from tensorcompat.porting.source.seeded_random import SeparateDraws
from tensorcompat.porting.verify.projections import PROJECTIONS
from tensorcompat.porting.verify.results import Results, Sketch
from tensorcompat.porting.verify.run_once import Key


class Agreement(NamedTuple):
    """How close the graph came to its source while it was captured."""

    # The dtype in which the source ran.
    dtype: str
    output_error: float
    gradient_error: float


def _no_nodes() -> Array:
    return np.zeros((0, 1 + PROJECTIONS), np.float32)


@dataclass
class Trial:
    mode: str
    # How the inputs are made from the example. All three are empty for the example itself.
    sizes: dict[str, int] = field(default_factory=dict)
    recipes: tuple[str, ...] = ()
    special_indices: tuple[tuple[int, ...], ...] = ()
    has_perturbed_weights: bool = False
    has_separate_draws: bool = False
    # The graph's results in float64. Only a model's first trial has whole outputs: the source's.
    results: Results = field(default_factory=lambda: Results({}))
    # None if `results` are those of the source in float32, as in a file of format 1.
    agreement: Agreement | None = None
    # False if the source has none, so that `results` hold only values.
    has_gradients: bool = True
    # How far rounding is known to move a result.
    noise: dict[Key, float] = field(default_factory=dict)
    # For fresh inputs: a sketch of each computed node's result, and of the gradient there.
    nodes: Array = field(default_factory=_no_nodes)
    node_gradients: Array = field(default_factory=_no_nodes)

    @property
    def expected(self) -> dict[Key, Sketch]:
        return self.results.sketches

    @property
    def label(self) -> str:
        fresh = "fresh inputs and weights" if self.has_perturbed_weights else "fresh inputs"
        sizes = "".join(f", {name} = {size}" for name, size in self.sizes.items())
        return f"{self.mode} mode, {fresh if self.recipes else 'the example'}{sizes}"

    def call(self, examples: Examples, weights: Mapping[str, Weight], graph: Graph) -> Call:
        call = examples.call(self.mode, self.sizes, self.recipes)
        if self.special_indices:
            arrays = [*map(test_inputs.with_indices, call.arrays, self.special_indices)]
            call = replace(call, arrays=arrays)
        if self.has_perturbed_weights:
            call = replace(call, weights=test_inputs.perturbed(weights, graph))
        if self.has_separate_draws:
            call = replace(call, draws=SeparateDraws(call.draws.seed))
        return call
