"""Embeddings, and other reads and writes by index."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tensorcompat.porting.frontend import Value
from tensorcompat_nnabla.frontend.axes import merged
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates
from tensorcompat_nnabla.frontend.translations.arithmetic import straight_through

_BY_INDEX = (Kind.FLOAT, Kind.INDEX, Kind.FLOAT)


@translates("Embed", takes=[Kind.INDEX, Kind.FLOAT])
def _embed(g: Writer, index: Operand, table: Operand) -> Value:
    rows = g.embedding(index, merged(table, 1))
    if table.ndim == 2:
        return rows
    return g.reshape(rows, (*g.sizes(index), *table.shape[1:]))


@translates("OneHot", takes=[Kind.INDEX])
def _one_hot(g: Writer, x: Operand, *, shape: Sequence[int]) -> Value:
    """A negative index counts from the end, and one beyond the classes gives zeros."""
    matches = []
    for at, count in enumerate(shape):
        index = g.getitem(x, (..., at, *[None] * len(shape)))
        classes = g.reshape(g.arange(count), (-1, *[1] * (len(shape) - at - 1)))
        matches.append(g.logical_or(g.eq(index, classes), g.eq(index + count, classes)))
    return Operand(functools.reduce(g.logical_and, matches), "bool")


@translates("Gather", takes=_BY_INDEX)
def _gather(g: Writer, x: Operand, index: Operand, *, axis: int, batch_dims: int) -> Value:
    axis %= x.ndim
    if not batch_dims:
        return g.index_select(x, axis, index) if index.ndim == 1 else g.part(x, axis, index)
    if batch_dims == axis == x.ndim - 1 == index.ndim - 1:
        return g.gather(x, axis, index)
    # Its axes are the batch, those before `axis`, `axis` itself, and those after it.
    table = merged(merged(merged(x, axis + 1), batch_dims, axis), 0, batch_dims)
    picks = g.reshape(index, (g.size(table, 0), 1, -1, 1))
    picks = g.broadcast_to(picks, (*g.sizes(table, (0, 1)), g.size(picks, 2), g.size(table, 3)))
    picked = g.sizes(index, range(batch_dims, index.ndim))
    shape = (*g.sizes(x, range(axis)), *picked, *g.sizes(x, range(axis + 1, x.ndim)))
    return g.reshape(g.gather(table, 2, picks), shape)


def _key(g: Writer, indices: Operand) -> tuple[Value, ...]:
    return tuple(g.getitem(indices, row) for row in range(indices.shape[0]))


@translates("GatherNd", takes=_BY_INDEX)
def _gather_nd(g: Writer, x: Operand, indices: Operand) -> Value:
    return g.getitem(x, _key(g, indices))


@translates("ScatterNd", takes=_BY_INDEX)
def _scatter_nd(
    g: Writer,
    data: Operand,
    indices: Operand,
    target: Operand | None = None,
    *,
    shape: Sequence[int],
    add: bool = False,
    shares_gradient: bool = False,
) -> Value:
    base = g.zeros(tuple(shape)) if target is None else target
    if target is not None and target.is_tracked and not shares_gradient:
        g.note("nnabla's ScatterNd passes no gradient to its `out`, and neither does the port")
        base = g.stop_gradient(target)
    if add:
        places = g.getitem(
            g.reshape(g.arange(g.size(g.flatten(base), 0)), tuple(shape)), _key(g, indices)
        )
        total = g.scatter_add(g.flatten(base), 0, g.flatten(places), g.flatten(data))
        result = g.reshape(total, tuple(shape))
    else:
        result = g.setitem(base, _key(g, indices), data)
    if target is None:
        return result
    g.assign(target, g.stop_gradient(result))
    if shares_gradient and target.is_tracked and not data.is_tracked:
        g.note(
            "where constants are assigned to elements, nnabla still passes the gradient to the "
            "old values, and so does the port"
        )
        return straight_through(result, target)
    return result


@translates("ScatterAdd", takes=_BY_INDEX)
def _scatter_add(g: Writer, x: Operand, index: Operand, terms: Operand, *, axis: int) -> Value:
    return g.scatter_add(x, axis, index, terms)


@translates("ConfusionMatrix", takes=[Kind.FIXED, Kind.INDEX])
def _confusion_matrix(g: Writer, x: Operand, labels: Operand, *, axis: int) -> Value:
    """A row for each label, and a column for each prediction."""
    count = g.size(x, axis)
    cells = g.flatten(labels * count + g.argmax(x, axis, True))
    totals = g.scatter_add(g.zeros((count * count,), dtype="int64"), 0, cells, g.ones_like(cells))
    return Operand(g.reshape(totals, (count, count)), "int64")
