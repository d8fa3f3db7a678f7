"""Gives values to the example inputs that have none."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import nnabla as nn
import numpy as np

from tensorcompat.extend import Tensor, dtypes, trees
from tensorcompat_nnabla import tensors
from tensorcompat_nnabla.frontend.crash_guards import index_limit
from tensorcompat_nnabla.frontend.table import Kind, kind_of
from tensorcompat_nnabla.frontend.trace import Trace
from tensorcompat_nnabla.frontend.translations import TRANSLATIONS


def completed(inputs: Any, trace_of: Callable[[Any, Sequence[Tensor]], Trace]) -> Any:
    """Seeded values from [0, 1), or valid indices where the source reads them as such."""
    inputs = (inputs,) if isinstance(inputs, (*tensors.TYPES, np.ndarray)) else inputs
    if not isinstance(inputs, (tuple, list, Mapping)):
        return inputs
    inputs = trees.map_leaves(_narrowed, inputs)
    if not any(map(_is_blank, trees.leaves(inputs))):
        return inputs
    generator = np.random.default_rng(0)
    blanks: list[Tensor] = []

    def filled(x: Any) -> Any:
        if _is_blank(x):
            blanks.append(nn.Variable.from_numpy_array(generator.random(x.shape, np.float32)))
            return blanks[-1]
        return tensors.as_variable(x) if isinstance(x, nn.NdArray) else x

    inputs = trees.map_leaves(filled, inputs)
    variables = [x for x in trees.leaves(inputs) if isinstance(x, nn.Variable)]
    limits = _index_limits(trace_of(inputs, variables))
    for x in limits.keys() & blanks:
        x.d = np.floor(x.d * limits[x])
    return inputs


def _is_blank(x: Any) -> bool:
    return isinstance(x, nn.Variable) and x.parent is None and not tensors.has_values(x.data)


def _narrowed(x: Any) -> Any:
    """nnabla computes in float32, also where it was given float64 or the bytes of an image."""
    if isinstance(x, np.ndarray) and x.dtype.kind in "biuf":
        is_kept = x.dtype.name in dtypes.DTYPES and x.dtype.kind != "f"
        return nn.Variable.from_numpy_array(x if is_kept else x.astype(np.float32))
    if isinstance(x, tensors.TYPES) and tensors.dtype_of(x) not in dtypes.DTYPES:
        return _narrowed(tensors.read(x))
    return x


def _index_limits(trace: Trace) -> dict[Tensor, int]:
    limits: dict[Tensor, int] = {}

    def restrict(x: Tensor, count: int) -> None:
        limits[x] = min(count, limits.get(x, count))

    for step in reversed(trace.steps):
        if step.name not in TRANSLATIONS:
            continue
        if limit := index_limit(step.name, step.arguments, [x.shape for x in step.inputs]):
            restrict(step.inputs[limit[0]], limit[1])
        for position, x in enumerate(step.inputs):
            kind = kind_of(step.name, position)
            if kind is Kind.MASK:
                restrict(x, 2)
            for out in limits.keys() & step.outputs if kind is Kind.ANY else ():
                restrict(x, limits[out])
    return limits
