"""Ops whose result has a size that depends on the values of a tensor."""

from __future__ import annotations

from tensorcompat.porting.frontend import Length
from tensorcompat_torch.frontend.aten.formulas import same_arguments
from tensorcompat_torch.frontend.aten.table import (
    Operand,
    UntranslatableError,
    Value,
    Writer,
    translates,
)

same_arguments("nonzero", "nonzero", "argwhere")
same_arguments("repeat_interleave")


@translates("masked_select")
def _masked_select(g: Writer, x: Operand, mask: Operand) -> Value:
    if x.shape == mask.shape:
        return g.getitem(x, mask)
    return g.getitem(g.where(mask, x, x), g.logical_and(mask, g.ones_like(x, dtype="bool")))


@translates("bincount")
def _bincount(g: Writer, x: Operand, weights: Operand | None, least: Length) -> Value:
    if weights is None:
        return g.bincount(x, None, least)
    dtype = "float32" if weights.dtype == "float32" else "float64"
    return g.bincount(x, g.stop_gradient(g.cast(weights, dtype)), least)


def _as_asked(g: Writer, found: Value, inverse: bool, counts: bool) -> list[Value]:
    """What was not asked for is empty."""
    results, nothing = g.items(found, 3), g.zeros((0,), dtype="int64")
    return [results[0], results[1] if inverse else nothing, results[2] if counts else nothing]


@translates("_unique2")
def _unique(g: Writer, x: Operand, is_sorted: bool, inverse: bool, counts: bool) -> list[Value]:
    return _as_asked(g, g.unique(g.stop_gradient(x), True, True, True), inverse, counts)


@translates("unique_consecutive")
def _unique_consecutive(
    g: Writer, x: Operand, inverse: bool, counts: bool, dim: int | None
) -> list[Value]:
    if dim is not None and x.ndim > 1:
        raise UntranslatableError("it compares whole slices")
    return _as_asked(g, g.unique_consecutive(g.stop_gradient(x), True, True), inverse, counts)
