"""Moves and merges axes, for the translations. Nothing is added where nothing would change."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from tensorcompat.porting.frontend import Length, Value, always_equal, order_after_moving
from tensorcompat_nnabla.frontend.table import Operand, Writer


def axes_of(x: Operand, axes: Iterable[int]) -> tuple[int, ...]:
    return tuple(sorted({axis % x.ndim for axis in axes}))


def other_axes(x: Operand, axes: Iterable[int]) -> tuple[int, ...]:
    return tuple(sorted(set(range(x.ndim)).difference(axes_of(x, axes))))


def like(value: Value, x: Operand) -> Operand:
    """`value`, which has the dtype of `x`."""
    return Operand(value, x.dtype)


def permuted(x: Operand, order: Sequence[int]) -> Operand:
    if list(order) == list(range(x.ndim)):
        return x
    shape = tuple(x.shape[axis] for axis in order)
    return Operand(x.builder.permute(x, tuple(order)), x.dtype, shape)


def moved(x: Operand, source: int, target: int) -> Operand:
    return permuted(x, order_after_moving(x.ndim, [source], [target]))


def merged(x: Operand, start: int, stop: int | None = None) -> Operand:
    """With one axis in place of the axes `start:stop`, also if there are none."""
    stop = x.ndim if stop is None else stop
    if stop == start + 1:
        return x
    g, shape = x.builder, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])
    if stop == start:
        return Operand(g.unsqueeze(x, start), x.dtype, shape)
    return Operand(g.flatten(x, start, -1 if stop == x.ndim else stop - 1), x.dtype, shape)


def unmerged(g: Writer, y: Value, x: Operand, count: int, ndim: int) -> Value:
    """`y`, which has `ndim` axes, with the first `count` axes of `x` in place of its first."""
    if count < 2:
        return y if count else g.squeeze(y, 0)
    return g.reshape(y, (*g.sizes(x, range(count)), *g.sizes(y, range(1, ndim))))


def flat(x: Operand | None) -> Operand | None:
    return None if x is None else merged(x, 0)


def padded(x: Value, pairs: Sequence[tuple[Length, Length]], **options: object) -> Value:
    """`pairs` are for the last axes, in their order."""
    widths = tuple(width for pair in reversed(pairs) for width in pair)
    return x.builder.pad(x, widths, **options) if not always_equal(widths, [0] * len(widths)) else x
