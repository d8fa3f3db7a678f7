"""Keeps the values that nnabla would drop in a region, and then read without rebuilding."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import nnabla as nn

from tensorcompat.extend import Tensor, trees
from tensorcompat_nnabla import settings


def run_region(function: Callable[[], Any], arguments: Sequence[Tensor]) -> Any:
    """Flags what `function` computes. `nn.recompute()` would flag other threads' results too."""
    variables = [x for x in arguments if isinstance(x, nn.Variable)]
    earlier = {reader for x in variables for reader in x.function_references}
    decided: list[Tensor] = []
    with settings.changed(region=decided):
        result = function()
    decided += _flag_native_results([*variables, *decided], earlier)
    _close_region([out for out in trees.leaves(result) if isinstance(out, nn.Variable)], variables)
    if settings.own.region is not None:
        settings.own.region += decided
    return result


def _flag_native_results(sources: Sequence[Tensor], earlier: set[Any]) -> list[Tensor]:
    """All else that was computed from `sources`, but for the results of `earlier` functions."""
    seen, pending, found = set(sources), list(sources), []
    while pending:
        for reader in set(pending.pop().function_references) - earlier:
            fresh = [out.apply(recompute=not out.persistent) for out in set(reader.outputs) - seen]
            seen.update(fresh)
            pending += fresh
            found += fresh
    return found


def _close_region(outputs: Sequence[Tensor], arguments: Sequence[Tensor]) -> None:
    """Clears the flags of a region's outputs, and of what cannot be rebuilt inside it."""
    inside = list(_flagged(outputs, arguments))
    read_later = {x for out in inside for x in out.parent.inputs if _gradient_reads(out, x)}
    # Quirk: a dropped value that only its own function's gradient reads stays dropped.
    for x in (*outputs, *(x for x in inside if _own_gradient_reads(x) and x not in read_later)):
        x.recompute = False
    _keep_sources(inside)


def keep_sources(out: Tensor, operands: Sequence[Tensor]) -> None:
    """For a kernel that ran under nnabla's own `nn.recompute()`."""
    _keep_sources(list(_flagged([out], operands)))


def _keep_sources(inside: Sequence[Tensor]) -> None:
    # Quirk: rebuilding a value clears the values that it was made from, unless its own gradient
    # reads them. Other gradients may read them too, and without a flag they are not rebuilt.
    for out in inside:
        for x in out.parent.inputs if out.recompute else ():
            if not (x.recompute or x.parent is None or _gradient_reads(out, x)):
                x.persistent = True


def _flagged(outputs: Sequence[Tensor], arguments: Sequence[Tensor]) -> Iterator[Tensor]:
    seen = {x for x in arguments if isinstance(x, nn.Variable)}
    pending, ends = list(outputs), set(outputs)
    while pending:
        x = pending.pop()
        if x not in seen and x.parent is not None and (x.recompute or x in ends):
            seen.add(x)
            yield x
            pending += x.parent.inputs


def _needs(out: Tensor) -> list[int]:
    return [position for position, x in enumerate(out.parent.inputs) if x.need_grad]


def _gradient_reads(out: Tensor, x: Tensor) -> bool:
    function = out.parent
    places = [place for place, source in enumerate(function.inputs) if source == x]
    return any(function.grad_depends_input_data(need, at) for need in _needs(out) for at in places)


def _own_gradient_reads(out: Tensor) -> bool:
    place = out.parent.outputs.index(out)
    return any(out.parent.grad_depends_output_data(need, place) for need in _needs(out))
