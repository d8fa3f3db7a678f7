"""Moves and merges axes, for the translations. Nothing is added where nothing would change."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from tensorcompat.porting.frontend import Value, always_equal, key_along
from tensorcompat_nnabla.frontend.table import Operand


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
    order = list(range(x.ndim))
    order.insert(target % x.ndim, order.pop(source))
    return permuted(x, order)


def merged(x: Operand, start: int, stop: int | None = None) -> Operand:
    """With one axis in place of the axes `start:stop`, also if there are none."""
    stop = x.ndim if stop is None else stop
    if stop == start + 1:
        return x
    g, shape = x.builder, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])
    if stop == start:
        return Operand(g.unsqueeze(x, start), x.dtype, shape)
    return Operand(g.flatten(x, start, -1 if stop == x.ndim else stop - 1), x.dtype, shape)


def unmerged(y: Value, x: Operand, count: int, ndim: int) -> Any:
    """`y`, which has `ndim` axes, with the first `count` axes of `x` in place of its first."""
    g = y.builder
    if count < 2:
        return y if count else g.squeeze(y, 0)
    return g.reshape(y, (*sizes(x, range(count)), *sizes(y, range(1, ndim))))


def sizes(x: Value, axes: Iterable[int]) -> tuple[Any, ...]:
    """As they will be when the port runs."""
    return tuple(x.builder.size(x, axis) for axis in axes)


def flat(x: Operand | None) -> Operand | None:
    return None if x is None else merged(x, 0)


def along(x: Value, axis: int, key: Any) -> Any:
    """`x[:, ..., :, key]`."""
    return x.builder.getitem(x, key_along(axis, key))


def padded(x: Value, pairs: Sequence[tuple[Any, Any]], **options: Any) -> Any:
    """`pairs` are for the last axes, in their order."""
    widths = tuple(width for pair in reversed(pairs) for width in pair)
    return x.builder.pad(x, widths, **options) if not always_equal(widths, [0] * len(widths)) else x
