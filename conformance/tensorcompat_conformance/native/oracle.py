"""The expectations that only a native run needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tensorcompat as tc
from tensorcompat.core.backend import Array
from tensorcompat_conformance.native.edge_cases import EQUAL_VALUES
from tensorcompat_conformance.oracle.expectations import Oracle
from tensorcompat_conformance.oracle.rounding_backend import Shadow


class NativeOracle(Oracle):
    def _random(self, like: Any) -> Array:
        """Equal values get equal cotangents, as they do from a loss that is a mean."""
        drawn = super()._random(like)
        equal = EQUAL_VALUES in self.case.labels and drawn.size
        return np.full_like(drawn, drawn.flat[0]) if equal else drawn


class NextOrderOracle(NativeOracle):
    """Takes each route's result one derivative further, along the same tangents."""

    further_orders = 1

    def _run(self, route: Callable[..., Any], leaves: Sequence[Shadow]) -> list[Shadow]:
        def further(f: Any, inputs: Any, cotangents: Any, tangents: Any) -> Any:
            return tc.vjp(lambda *xs: route(f, xs, cotangents, tangents), *inputs)[1](tangents)

        return super()._run(further, leaves)
