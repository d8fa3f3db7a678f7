"""Reductions, running sums and sorting."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tensorcompat.porting.frontend import UntranslatableError, Value
from tensorcompat_nnabla.frontend.axes import (
    axes_of,
    merged,
    other_axes,
    padded,
    permuted,
)
from tensorcompat_nnabla.frontend.table import Operand, Writer, translates
from tensorcompat_nnabla.frontend.translations.arithmetic import absolute, straight_through

Axes = Sequence[int]


def _reduced(op: str, g: Writer, x: Operand, *, axes: Axes, keep_dims: bool) -> Value:
    return g.call(op, x, axes_of(x, axes), keepdim=keep_dims) if axes else x


translates("Sum")(functools.partial(_reduced, "sum"))
translates("Mean")(functools.partial(_reduced, "mean"))
translates("ReduceSum")(lambda g, x: g.sum(x))
translates("ReduceMean")(lambda g, x: g.mean(x))


def _in_last_axis(x: Operand, axes: Axes) -> Operand:
    kept = other_axes(x, axes)
    return merged(permuted(x, (*kept, *axes_of(x, axes))), len(kept))


def _with_ones(g: Writer, y: Value, axes: Axes) -> Value:
    return functools.reduce(g.unsqueeze, axes, y)


@translates("Prod")
def _prod(g: Writer, x: Operand, *, axes: Axes, keep_dims: bool) -> Value:
    """A factor of 0 gets no gradient."""
    rows = _in_last_axis(x, axes)
    y = g.prod(g.masked_fill(rows, g.eq(rows, 0.0), 0.0), -1)
    return _with_ones(g, y, axes_of(x, axes) if keep_dims else ())


def _extreme(
    op: str,
    g: Writer,
    x: Operand,
    *,
    axes: Axes,
    keep_dims: bool,
    with_index: bool,
    only_index: bool,
) -> Value | tuple[Value, Value]:
    """The first of equals gets all of the gradient."""
    rows, axis = (x, axes[0]) if len(axes) == 1 else (_in_last_axis(x, axes), -1)
    values, index = g.items(g.call(op, rows, axis, keepdim=True), 2)

    def shaped(y: Value) -> Value:
        if keep_dims and len(axes) == 1:
            return y
        return _with_ones(g, g.squeeze(y, axis), axes_of(x, axes) if keep_dims else ())

    position = Operand(shaped(index), "int64")
    if only_index:
        return _without_gradient(g, position)
    return shaped(values), position


def _without_gradient(g: Writer, index: Operand) -> Operand:
    g.note("with only_index, nnabla passes gradients through the index; the port does not")
    return index


translates("Max")(functools.partial(_extreme, "max"))
translates("Min")(functools.partial(_extreme, "min"))


@translates("Norm")
def norm(g: Writer, x: Operand, *, p: float, axes: Axes, keep_dims: bool) -> Value:
    powers = g.square(x) if p == 2 else g.pow(absolute(g, x), p)
    total = _reduced("sum", g, Operand(powers, shape=x.shape), axes=axes, keep_dims=keep_dims)
    return g.sqrt(total) if p == 2 else g.pow(total, 1 / p)


def _running(op: str, g: Writer, x: Operand, *, axis: int, exclusive: bool, reverse: bool) -> Value:
    axis %= x.ndim
    y = g.flip(x, (axis,)) if reverse else x
    if exclusive:
        longer = padded(y, [(1, 0), *[(0, 0)] * (x.ndim - axis - 1)], value=float(op == "prod"))
        y = g.part(longer, axis, slice(None, -1))
    y = g.call(f"cum{op}", y, axis)
    return g.flip(y, (axis,)) if reverse else y


translates("CumSum")(functools.partial(_running, "sum"))
translates("CumProd")(functools.partial(_running, "prod"))


@translates("Sort")
def _sort(
    g: Writer, x: Operand, *, axis: int, reverse: bool, with_index: bool, only_index: bool
) -> Value | tuple[Value, Value]:
    values, order = g.items(g.sort(x, axis, reverse, stable=True), 2)
    if only_index:
        return _without_gradient(g, Operand(order, "int64"))
    # nnabla's gradient is that of the inverse permutation.
    inverse = g.argsort(order, axis)
    return straight_through(values, x, g.gather(x, axis, inverse)), Operand(order, "int64")


@translates("TopKData")
def _top_k(
    g: Writer,
    x: Operand,
    *,
    k: int,
    abs: bool,
    reduce: bool,
    base_axis: int,
    largest: bool = True,
    with_index: bool = False,
) -> Value | tuple[Value, Value]:
    rows = merged(x, base_axis % x.ndim)
    index = g.item(g.topk(g.abs(rows) if abs else rows, k, -1, largest), 1)
    values = g.gather(rows, -1, index)
    if reduce:
        return values, Operand(index, "int64")
    if with_index:
        raise UntranslatableError("without `reduce`, nnabla leaves most of its indices unset")
    kept = g.scatter_add(g.zeros_like(rows), -1, index, values)
    return straight_through(g.reshape(kept, g.sizes(x)), x)
