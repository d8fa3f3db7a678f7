"""Ops that replace elements. Each gives the new value of the whole tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat_torch.frontend.aten.creation import filled
from tensorcompat_torch.frontend.aten.table import Operand, Size, Value, Writer, translates_both
from tensorcompat_torch.frontend.aten.views import stored_shape


@translates_both("copy")
def _copy(g: Writer, x: Operand, source: Operand | complex | Size, *_: object) -> Value:
    if not isinstance(source, Operand):
        return filled(g, source)
    value = g.converted(source)
    return value if source.shape == x.shape else g.broadcast_to(value, stored_shape(x))


@translates_both("fill")
def _fill(g: Writer, x: Operand, value: Operand | complex | Size) -> Value:
    return _copy(g, x, value)


@translates_both("index_put", "_unsafe_index_put")
def _index_put(
    g: Writer, x: Operand, indices: Sequence[Any], values: Operand, accumulate: bool
) -> Value:
    key = tuple(slice(None) if index is None else index for index in indices)
    *skipped, last = indices
    by_one_mask = all(index is None for index in skipped) and last.dtype == "bool"
    if by_one_mask and not accumulate and values.ndim <= x.ndim - len(skipped) - last.ndim:
        # Unlike indexing, this has shapes that do not depend on the mask's values.
        trailing = x.ndim + x.is_complex - len(skipped) - last.ndim
        mask = g.getitem(last, (..., *[None] * trailing)) if trailing else last
        return g.where(mask, g.converted(values), x)
    if not accumulate:
        return g.setitem(x, key, g.converted(values))
    shape = stored_shape(x)
    positions = g.getitem(g.reshape(g.arange(x.count * (1 + x.is_complex)), shape), key)
    added = g.flatten(g.add(g.zeros_like(positions, dtype=x.dtype), g.converted(values)))
    return g.reshape(g.scatter_add(g.flatten(x), 0, g.flatten(positions), added), shape)
