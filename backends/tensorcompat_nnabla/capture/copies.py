"""Refuses a source that copies a weight's values into its graph, as with `w.d`.

The copy would be a constant of the port, and stay as it is when the weight is trained or loaded.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

import numpy as np

from tensorcompat.extend import Tensor
from tensorcompat.porting.frontend import Graph, PortError, UntranslatableError
from tensorcompat_nnabla.capture.naming import Names
from tensorcompat_nnabla.capture.running import on_copies
from tensorcompat_nnabla.capture.tracing import Trace
from tensorcompat_nnabla.capture.translating import values_of

# Far to either side, to cross any threshold that the source compares with.
_SHIFTS = (1000.5, -1000.5)


def require_no_copies(weights: Mapping[Tensor, str], record: Callable[[], Graph]) -> None:
    """The graph must be the same whatever values the weights have."""
    weights = {x: name for x, name in weights.items() if x.need_grad or not _may_be_indices(x)}
    usual = _attempt(record) if weights else None

    def matter(some: Sequence[Tensor], shift: float) -> bool:
        moved = {weights[x]: np.asarray(values_of(x) * 3 + shift) for x in some}
        with on_copies(weights, moved):
            return _attempt(record) != usual

    for shift in _SHIFTS if weights else ():
        # A source that differs from call to call anyway is refused for that.
        if matter(suspects := list(weights), shift) and not matter([], shift):
            while (half := len(suspects) // 2) > 0:
                suspects = suspects[:half] if matter(suspects[:half], shift) else suspects[half:]
            refuse(f"reads the values of {weights[suspects[0]]} while it builds its graph")


def stored_copies(
    trained: Mapping[Tensor, str], names: Names, traces: Mapping[str, Trace]
) -> dict[str, str]:
    """By mode: what it does that shows a copy from an earlier call.

    Such a copy shows only as a constant that stands where a weight would.
    """
    read = {mode: set(trace.leaves) for mode, trace in traces.items()}
    loose = {
        mode: [x for x in leaves if x not in names.parameters and not x.need_grad]
        for mode, leaves in read.items()
    }
    found = {}
    for weight, name in trained.items():
        readers = [mode for mode in read if weight in read[mode]]
        usual = {x.size for mode in readers for x in loose[mode]}
        for mode in read.keys() - readers:
            extra = [x for x in loose[mode] if x.size not in usual]
            if any(x.size == weight.size or (readers and x in names.variables) for x in extra):
                found[mode] = f"reads a constant in place of {name} in {mode} mode"
    return found


def _may_be_indices(x: Tensor) -> bool:
    """Others could end the process, if the source runs its graph while it builds it."""
    values = values_of(x)
    return bool((values == np.floor(values)).all())


def _attempt(record: Callable[[], Graph]) -> Graph | None:
    try:
        return record()
    except PortError:
        return None


def refuse(what: str) -> NoReturn:
    raise UntranslatableError(
        f"the source {what}, so the port would not follow that weight when it is trained or "
        "loaded. Compute from the Variable itself, in each call"
    )
