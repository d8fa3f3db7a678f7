"""Ops whose result has a size that depends on the values of a tensor."""

from __future__ import annotations

from typing import Any

from tensorcompat_torch.frontend.aten.formulas import positions
from tensorcompat_torch.frontend.aten.table import (
    Operand,
    UntranslatableError,
    Value,
    Writer,
    translates,
)


def as_size(g: Writer, count: Value) -> Any:
    """The number in a 0-d tensor. `one_hot` is the op that turns a value into a shape."""
    return g.size(g.one_hot(count), 0) - 1


@translates("masked_select")
def _masked_select(g: Writer, x: Operand, mask: Operand) -> Any:
    if x.shape == mask.shape:
        return g.getitem(x, mask)
    return g.getitem(g.where(mask, x, x), g.logical_and(mask, g.ones_like(x, dtype="bool")))


@translates("nonzero", "argwhere")
def _nonzero(g: Writer, x: Operand) -> Any:
    if x.ndim:
        places = g.stack(
            [g.broadcast_to(positions(g, x, dim), x.shape) for dim in range(x.ndim)], -1
        )
    else:
        places = g.zeros((0,), dtype="int64")
    return g.getitem(places, g.cast(x, "bool"))


@translates("bincount")
def _bincount(g: Writer, x: Operand, weights: Operand | None, least: Any) -> Any:
    count = as_size(g, g.amax(g.pad(x + 1, (0, 1), value=least)))
    added = g.ones_like(x) if weights is None else g.stop_gradient(weights)
    return g.scatter_add(g.zeros((count,), dtype=g.result.dtype), 0, x, g.cast(added))


def _runs(g: Writer, line: Value) -> list[Any]:
    """The value of each run of equal neighbours, the run of each element, and the runs' lengths."""
    is_first = g.logical_or(g.ne(line, g.roll(line, 1)), g.eq(g.arange(g.size(line, 0)), 0))
    values, runs = g.getitem(g.stop_gradient(line), is_first), g.cumsum(is_first, 0) - 1
    counts = g.scatter_add(g.zeros_like(values, dtype="int64"), 0, runs, g.ones_like(runs))
    return [values, runs, counts]


def _as_asked(g: Writer, x: Operand, found: list[Any], inverse: bool, counts: bool) -> list[Any]:
    nothing = g.zeros((0,), dtype="int64")
    return [
        found[0],
        g.reshape(found[1], x.shape) if inverse else nothing,
        found[2] if counts else nothing,
    ]


@translates("_unique2")
def _unique(g: Writer, x: Operand, is_sorted: bool, inverse: bool, counts: bool) -> Any:
    line, order = g.items(g.sort(g.flatten(x)), 2)
    values, runs, lengths = _runs(g, line)
    return _as_asked(g, x, [values, g.setitem(runs, order, runs), lengths], inverse, counts)


@translates("unique_consecutive")
def _unique_consecutive(g: Writer, x: Operand, inverse: bool, counts: bool, dim: Any) -> Any:
    if dim is not None and x.ndim > 1:
        raise UntranslatableError("it compares whole slices")
    return _as_asked(g, x, _runs(g, g.flatten(x)), inverse, counts)
