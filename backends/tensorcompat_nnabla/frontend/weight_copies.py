"""Refuses a source that copies a weight's values into its graph, as with `w.d`.

The copy would be a constant of the port, and stay as it is when the weight is trained or loaded.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NoReturn

import nnabla as nn
import numpy as np

from tensorcompat.extend import Array, Tensor, trees
from tensorcompat.porting.frontend import ABSENT, Graph, PortError, Reach, UntranslatableError
from tensorcompat_nnabla.frontend.run_on_copies import on_copies
from tensorcompat_nnabla.frontend.translator import values_of
from tensorcompat_nnabla.frontend.variable_names import Names

# Far to either side, to cross any threshold that the source compares with.
_SHIFTS = (1000.5, -1000.5)
_SAMPLE = 16


def require_no_copies(
    model: Any, weights: Mapping[Tensor, str], record: Callable[[], Graph]
) -> None:
    """The graph must be the same whatever values the weights have."""
    moving = {x: name for x, name in weights.items() if x.need_grad or not _may_be_indices(x)}
    if moving and (usual := _attempt(record)) is not None:
        _require_no_reading(moving, record, usual)
        _require_no_cache(model, moving, record, _numbers_in(usual, weights))


def _moved(
    weights: Mapping[Tensor, str], some: Iterable[Tensor], shift: float
) -> AbstractContextManager[None]:
    return on_copies(weights, {weights[x]: np.asarray(values_of(x) * 3 + shift) for x in some})


def _require_no_reading(
    weights: Mapping[Tensor, str], record: Callable[[], Graph], usual: Graph
) -> None:
    def matter(some: Sequence[Tensor], shift: float) -> bool:
        with _moved(weights, some, shift):
            return _attempt(record) != usual

    for shift in _SHIFTS:
        # A source that differs from call to call anyway is refused for that.
        if matter(suspects := list(weights), shift) and not matter([], shift):
            while (half := len(suspects) // 2) > 0:
                suspects = suspects[:half] if matter(suspects[:half], shift) else suspects[half:]
            _refuse(f"reads the values of {weights[suspects[0]]} while it builds its graph")


def _numbers_in(graph: Graph, weights: Iterable[Tensor]) -> Array:
    """Those that it does not train."""
    arguments = trees.leaves([(node.args, node.kwargs) for node in graph.nodes])
    scalars = [x for x in arguments if isinstance(x, (float, np.floating))]
    frozen = [values_of(x) for x in weights if not x.need_grad]
    parts: list[Any] = [scalars, *graph.constants.values(), *frozen]
    return np.asarray(
        np.unique(np.concatenate([np.ravel(part).astype(np.float32) for part in parts]))
    )


def _require_no_cache(
    model: Any, weights: Mapping[Tensor, str], record: Callable[[], Graph], numbers: Array
) -> None:
    """Nothing tells where stored values came from. So they are taken away, and seen made again."""
    parameters = Names(model).parameters

    def stored(value: Any) -> list[Array]:
        parts = [x for x in _items(value) if _may_be_cached(x, parameters)]
        return [values_of(x) if isinstance(x, nn.Variable) else np.asarray(x) for x in parts]

    def remade(variable: Any, blank: Any, some: Iterable[Tensor]) -> list[bytes]:
        with _moved(weights, some, _SHIFTS[0]):
            try:
                variable.set(copy.copy(blank) if isinstance(blank, (dict, list)) else blank)
                return [x.tobytes() for x in stored(variable.get())] if _attempt(record) else []
            finally:
                variable.set(variable.value)

    for variable in Reach(model).variables:
        if any(_is_among(x, numbers) for x in stored(variable.value)):
            empty: list[Any] = [kind() for kind in (dict, list) if isinstance(variable.value, kind)]
            for blank in (*empty, None, ABSENT):
                made = functools.partial(remade, variable, blank)
                if (usual := made(())) and made(weights) != usual == made(()):
                    _refuse(f"keeps values that it computed from a weight, in {variable.name}")


def _is_among(array: Array, numbers: Array) -> bool:
    """By a sample, as it may be a data set. nnabla keeps a divisor as its reciprocal."""
    sample = array.flat[:: 1 + array.size // _SAMPLE].astype(np.float64)
    with np.errstate(all="ignore"):
        forms = [x.astype(np.float32) for x in (sample, -sample, 1 / sample)]
    return any(np.isin(form, numbers).all() for form in forms)


def _items(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, (list, tuple)) else [value]


def _may_be_cached(value: Any, parameters: Container[Tensor]) -> bool:
    if isinstance(value, nn.Variable):
        return bool(value.parent is None and not value.need_grad and value not in parameters)
    if isinstance(value, np.ndarray):
        return bool(value.dtype.kind == "f")
    # A setting has few digits.
    return isinstance(value, (float, np.floating)) and bool(float(f"{value:.6g}") != value)


def _may_be_indices(x: Tensor) -> bool:
    """Others could end the process, if the source runs its graph while it builds it."""
    values = values_of(x)
    return bool((values == np.floor(values)).all())


def _attempt(record: Callable[[], Graph]) -> Graph | None:
    try:
        return record()
    except PortError:
        return None


def _refuse(what: str) -> NoReturn:
    raise UntranslatableError(
        f"the source {what}, so the port would not follow that weight when it is trained or "
        "loaded. Compute from the Variable itself, in each call"
    )
