"""Running sums, products and extremes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from tensorcompat_torch.frontend.aten.formulas import positions
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

# A scan takes a step for each bit of its length. One whose length varies gets this many.
_STEPS = 16


def _distances(g: Writer, x: Operand, dim: int) -> Iterator[Any]:
    """1, 2, 4 and so on: combining each element with the one so far behind makes a scan."""
    length = x.shape[dim] if x.ndim else 1
    if isinstance(length, int):
        yield from (2**step for step in range(max(length - 1, 0).bit_length()))
        return
    g.require(length <= 2**_STEPS, f"a running product or extreme has at most {2**_STEPS} terms")
    yield from (g.call("size.min", 2**step, length) for step in range(_STEPS))


def _delayed(g: Writer, x: Value, dim: int, distance: Any, neutral: float | None = None) -> Any:
    """`x` moved on along `dim`. The gap holds `neutral`, or else what it held before."""
    head = g.part(x, dim, slice(distance))
    head = head if neutral is None else g.full_like(head, neutral)
    return g.cat([head, g.part(x, dim, slice(-distance))], dim)


@translates("cumsum")
def _cumsum(g: Writer, x: Operand, dim: int, *, dtype: str | None) -> Any:
    return g.cumsum(x, dim) if dtype is None else g.cumsum(x, dim, dtype=dtype)


@translates("cumprod")
def _cumprod(g: Writer, x: Operand, dim: int, *, dtype: str | None) -> Any:
    dim, products = x.axis(dim), g.cast(x)
    for distance in _distances(g, x, dim):
        products = products * _delayed(g, products, dim, distance, 1)
    return products


@translates("logcumsumexp")
def _logcumsumexp(g: Writer, x: Operand, dim: int) -> Any:
    dim, totals = x.axis(dim), x
    for distance in _distances(g, x, dim):
        pairs = g.stack([totals, _delayed(g, totals, dim, distance, -math.inf)])
        # The gradient of a sum of nothing would be NaN.
        is_empty = g.all(g.eq(pairs, -math.inf), 0)
        totals = g.where(is_empty, -math.inf, g.logsumexp(g.where(is_empty, 0.0, pairs), 0))
    return totals


def _running_extreme(g: Writer, x: Operand, dim: int, holds: str) -> list[Any]:
    """The latest of equal values wins, and so does the latest NaN."""
    if not x.ndim:
        return [x, g.zeros_like(x, dtype="int64")]
    dim, best = x.axis(dim), g.stop_gradient(x)
    index = g.broadcast_to(positions(g, x, dim), x.shape)
    for distance in _distances(g, x, dim):
        earlier = _delayed(g, best, dim, distance)
        stays = g.logical_or(g.call(holds, best, earlier), g.isnan(best))
        best = g.where(stays, best, earlier)
        index = g.where(stays, index, _delayed(g, index, dim, distance))
    return [g.gather(x, dim, index), index]


@translates("cummax")
def _cummax(g: Writer, x: Operand, dim: int) -> Any:
    return _running_extreme(g, x, dim, "ge")


@translates("cummin")
def _cummin(g: Writer, x: Operand, dim: int) -> Any:
    return _running_extreme(g, x, dim, "le")
