"""Keeps the values that nnabla would drop in a region, and then read without rebuilding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import nnabla as nn

from tensorcompat.extend import Tensor


def close_region(outputs: Sequence[Tensor], arguments: Sequence[Tensor]) -> None:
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
