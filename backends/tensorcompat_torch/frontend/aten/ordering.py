"""Sorting, order statistics and searching. Equal values keep their order."""

from __future__ import annotations

import math
from typing import Any

from tensorcompat_torch.frontend.aten.formulas import as_tensor
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates


@translates("sort")
def _sort(g: Writer, x: Operand, dim: int, descending: bool, stable: Any = None) -> Any:
    return g.items(g.sort(x, dim, descending), 2)


@translates("argsort")
def _argsort(g: Writer, *args: Any, **kwargs: Any) -> Any:
    return _sort(g, *args, **kwargs)[1]


@translates("topk")
def _topk(g: Writer, x: Operand, k: Any, dim: int, largest: bool, is_sorted: bool) -> Any:
    return g.items(g.topk(x, k, dim, largest), 2)


def _kept(g: Writer, results: list[Any], dim: int, keepdim: bool) -> list[Any]:
    return results if keepdim else [g.squeeze(result, dim) for result in results]


@translates("kthvalue")
def _kthvalue(g: Writer, x: Operand, k: Any, dim: int, keepdim: bool) -> Any:
    ranked = g.items(g.topk(x, k, dim, False), 2)
    last = [g.part(each, x.axis(dim), slice(-1, None)) for each in ranked] if x.ndim else ranked
    return _kept(g, last, dim, keepdim)


def _middle(g: Writer, x: Value, dim: int, *, skip_nan: bool) -> list[Any]:
    """The lower median and its index. NaN sorts last, so the count of numbers finds the first."""
    is_number = g.eq(x, x)
    count = g.sum(is_number, dim, True)
    place = g.floor_divide(g.relu(count - 1), 2)
    if not skip_nan:
        place = g.where(g.all(is_number, dim, True), place, count)
    index = g.gather(g.item(g.sort(x, dim), 1), dim, place)
    return [g.gather(x, dim, index), index]


def _overall_middle(g: Writer, x: Operand, *, skip_nan: bool) -> Any:
    """All the elements that equal it share its gradient."""
    value = g.reshape(_middle(g, g.flatten(g.stop_gradient(x)), 0, skip_nan=skip_nan)[0], ())
    if not x.is_float:
        return value
    hits = g.eq(x, value)
    return value + g.sum(g.where(hits, g.variation(x), 0.0)) / g.clamp(g.sum(hits), 1)


@translates("median")
def _median(g: Writer, x: Operand, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return _overall_middle(g, x, skip_nan=False)
    return _kept(g, _middle(g, x, dim, skip_nan=False), dim, keepdim)


@translates("nanmedian")
def _nanmedian(g: Writer, x: Operand, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return _overall_middle(g, x, skip_nan=True)
    return _kept(g, _middle(g, x, dim, skip_nan=True), dim, keepdim)


@translates("mode")
def _mode(g: Writer, x: Operand, dim: int, keepdim: bool) -> Any:
    """The smallest of the most frequent values, at its last position."""
    if not x.ndim:
        return [x, g.zeros_like(x, dtype="int64")]
    dim = x.axis(dim)
    values, order = g.items(g.sort(x, dim), 2)
    counts = g.sum(g.eq(g.unsqueeze(values, dim), g.unsqueeze(values, dim + 1)), dim)
    last = g.argmax(counts, dim, True) + g.relu(g.amax(counts, dim, True) - 1)
    index = g.gather(order, dim, last)
    return _kept(g, [g.gather(x, dim, index), index], dim, keepdim)


def _quantile_of(
    g: Writer, x: Operand, q: Any, dim: int | None, method: str, skip_nan: bool
) -> Any:
    if dim is None or not x.ndim:
        rows = g.flatten(x)
    else:
        rows = g.permute(x, sorted(range(x.ndim), key=lambda axis: axis == x.axis(dim)))
    is_number, ranked = g.eq(rows, rows), g.item(g.sort(rows), 0)
    places = g.flatten(as_tensor(g, q)) * g.relu(g.sum(is_number, -1, True) - 1)

    def at(rounding: str) -> Any:
        return g.gather(ranked, -1, g.astype(g.call(rounding, places), "int64"))

    if method in ("linear", "midpoint"):
        below, share = at("floor"), places - g.floor(places) if method == "linear" else 0.5
        found = below + (at("ceil") - below) * share
    else:
        found = at({"lower": "floor", "higher": "ceil", "nearest": "round"}[method])
    found = found if skip_nan else g.where(g.all(is_number, -1, True), found, math.nan)
    by_quantile = g.transpose(g.reshape(found, (-1, g.size(found, -1))), 0, 1)
    return g.reshape(by_quantile, g.result.shape)


@translates("quantile")
def _quantile(g: Writer, x: Operand, q: Any, dim: Any, keepdim: bool, *, interpolation: str) -> Any:
    return _quantile_of(g, x, q, dim, interpolation, False)


@translates("nanquantile")
def _nanquantile(
    g: Writer, x: Operand, q: Any, dim: Any, keepdim: bool, *, interpolation: str
) -> Any:
    return _quantile_of(g, x, q, dim, interpolation, True)


@translates("searchsorted")
def _searchsorted(
    g: Writer, rows: Operand, values: Any, *, right: bool, side: str | None = None, **_: Any
) -> Any:
    """A count does not depend on the order, so the `sorter` is not needed. NaN comes last."""
    spread = rows if rows.ndim == 1 else g.unsqueeze(rows, -2)
    column = g.unsqueeze(values, -1) if isinstance(values, Value) else values
    is_after = g.gt(spread, column) if right or side == "right" else g.ge(spread, column)
    found = g.sum(g.logical_not(is_after), -1)
    return found if g.result.dtype == "int64" else g.astype(found, g.result.dtype)


@translates("bucketize")
def _bucketize(g: Writer, values: Any, boundaries: Operand, **options: Any) -> Any:
    return _searchsorted(g, boundaries, values, **options)
