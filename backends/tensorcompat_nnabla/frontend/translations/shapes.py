"""Functions that change the shape of a Variable, or move its elements."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tensorcompat.porting.frontend import (
    Length,
    UntranslatableError,
    Value,
    always_equal,
    resolved_shape,
)
from tensorcompat_nnabla.frontend.axes import axes_of, like, merged, padded, permuted
from tensorcompat_nnabla.frontend.crash_guards import NO_BOUND
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates

Sizes = Sequence[int]
moves = functools.partial(translates, takes=[Kind.ANY])

moves("Identity")(lambda g, x: x)
translates("Unlink", takes=[Kind.FIXED])(lambda g, x: x)
moves("Transpose")(lambda g, x, axes: permuted(x, axes))
moves("Flip")(lambda g, x, axes: like(g.flip(x, axes_of(x, axes)), x))
moves("Tile")(lambda g, x, reps: like(g.tile(x, tuple(reps)), x))
translates("Shape", takes=[Kind.FIXED])(
    lambda g, x, start, end: g.stack(
        [
            g.full((), size, dtype="float32")
            for size in g.sizes(x, range(x.ndim)[start : end or None])
        ]
    )
)


@moves("Reshape")
def _reshape(g: Writer, x: Operand, *, shape: Sizes, inplace: bool) -> Value:
    """Where it can, it names no size, so that it serves all."""
    target = resolved_shape(x.shape, shape)
    if len(target) > x.ndim and (added := _extra_ones(target, x.shape)) and len(added) == 1:
        return like(g.unsqueeze(x, added[0]), x)
    if len(target) < x.ndim and (removed := _extra_ones(x.shape, target)) and 0 not in removed:
        return like(g.squeeze(x, tuple(removed)), x)
    if (
        1 < len(target) < x.ndim
        and always_equal(target[:-1], x.shape[: len(target) - 1])
        and shape[0] >= 0
    ):
        return merged(x, len(target) - 1)
    return like(g.reshape(x, tuple(-1 if size < 0 else size for size in shape)), x)


def _extra_ones(longer: Sizes, shorter: Sizes) -> list[int]:
    """The axes of size 1 without which `longer` is `shorter`; none if there are no such axes."""
    extra: list[int] = []
    for axis, size in enumerate(longer):
        at = axis - len(extra)
        if at >= len(shorter) or not always_equal(size, shorter[at]):
            if not always_equal(size, 1):
                return []
            extra.append(axis)
    return extra


@moves("Broadcast")
def _broadcast(g: Writer, x: Operand, *, shape: Sizes) -> Value:
    return like(g.broadcast_to(x, tuple(shape)), x)


@translates("BroadcastTo", takes=[Kind.FIXED])
def _broadcast_to(g: Writer, model: Operand, x: Operand, *, axis: int) -> Value:
    trailing = 0 if axis < 0 else model.ndim - x.ndim - axis
    aligned = g.reshape(x, (*g.sizes(x), *[1] * trailing)) if trailing else x
    return g.broadcast_to(aligned, g.sizes(model))


def _alike(g: Writer, parts: Sequence[Operand]) -> list[Operand]:
    if len({part.dtype for part in parts}) == 1:
        return list(parts)
    return [x if x.dtype == "float32" else Operand(g.astype(x, "float32")) for x in parts]


@moves("Concatenate")
def _concatenate(g: Writer, *parts: Operand, axis: int) -> Value:
    alike = _alike(g, parts)
    return like(g.cat(alike, axis), alike[0])


@moves("Stack")
def _stack(g: Writer, *parts: Operand, axis: int) -> Value:
    alike = _alike(g, parts)
    return like(g.stack(alike, axis), alike[0])


@moves("Split")
def _split(g: Writer, x: Operand, *, axis: int) -> list[Operand]:
    return [like(part, x) for part in g.items(g.unbind(x, axis), len(g.results))]


@moves("Slice")
def _slice(g: Writer, x: Operand, *, start: Sizes, stop: Sizes, step: Sizes) -> Value:
    key = [slice(None)] * (x.ndim - len(start))
    for size, first, last, stride in zip(x.shape[len(key) :], start, stop, step, strict=True):
        # `x[:]` arrives with the size of the axis as its bound.
        is_open = _is_one_of(last, NO_BOUND, -size - 1 if stride < 0 else size)
        starts_open = _is_one_of(first, NO_BOUND, -1 if stride < 0 else 0)
        bounds = None if starts_open else first, None if is_open else last
        key.append(slice(*bounds, None if _is_one_of(stride, 1, NO_BOUND) else stride))
    while key and always_equal(key[-1], slice(None)):
        key.pop()
    return like(g.getitem(x, tuple(key)), x) if key else x


def _is_one_of(number: int, *others: Any) -> bool:
    return any(always_equal(number, other) for other in others)


@translates("Pad")
def pad(g: Writer, x: Value, *, pad_width: Sizes, mode: str, constant_value: float) -> Value:
    pairs = list(zip(pad_width[::2], pad_width[1::2], strict=True))
    if mode == "constant":
        return padded(x, pairs, **({"value": constant_value} if constant_value else {}))
    if mode not in ("reflect", "repeat"):
        raise UntranslatableError(f"nnabla has no mode {mode!r} for it")
    first = x.ndim - len(pairs)
    while pairs and always_equal(pairs[0], (0, 0)):
        pairs, first = pairs[1:], first + 1
    axes = zip(pairs, x.shape[first:], strict=True)
    fits = mode == "repeat" or all(width < size for pair, size in axes for width in pair)
    if first in (1, 2) and len(pairs) <= 2 and fits:
        return padded(x, pairs, mode="reflect" if mode == "reflect" else "replicate")
    y: Value = x
    for axis, (before, after) in enumerate(pairs, first):
        if not always_equal((before, after), (0, 0)):
            size = g.size(x, axis)
            y = g.index_select(y, axis, _folded(g, g.arange(-before, size + after), size, mode))
    return y


def _folded(g: Writer, positions: Value, size: Length, mode: str) -> Value:
    """Where `positions` lie in an axis that is continued by repeating or reflecting its ends."""
    if mode == "repeat":
        return g.clamp(positions, 0, size - 1)
    period = g.calculate("max", 2 * size - 2, 1)
    inside = g.remainder(positions, period)
    return g.minimum(inside, g.neg(inside) + period)


def mirrored(g: Writer, positions: Value, size: Length) -> Value:
    """The reflection of a shift. Unlike Pad's, it repeats the ends."""
    inside = g.remainder(g.abs(positions + 2 * size), 2 * size)
    return g.minimum(inside, g.neg(inside) + (2 * size - 1))


@moves("Shift")
def _shift(g: Writer, x: Operand, *, shifts: Sizes, border_mode: str) -> Value:
    y: Value = x
    for axis, shift in enumerate(shifts, x.ndim - len(shifts)):
        if not always_equal(shift, 0):
            size = g.size(x, axis)
            positions = g.arange(-shift, size - shift)
            if border_mode == "reflect":
                positions = mirrored(g, positions, size)
            y = g.index_select(y, axis, g.clamp(positions, 0, size - 1))
    return like(y, x)


@translates("Trilu")
def _trilu(g: Writer, x: Operand, *, k: int, upper: bool) -> Value:
    return g.triu(x, k) if upper else g.tril(x, k)


@translates("MatrixDiag")
def _matrix_diag(g: Writer, x: Operand) -> Value:
    return g.where(g.eye(g.size(x, -1), dtype="bool"), g.unsqueeze(x, -1), 0.0)


@translates("MatrixDiagPart")
def _matrix_diag_part(g: Writer, x: Operand) -> Value:
    if x.shape[-2] != x.shape[-1]:
        raise UntranslatableError("nnabla reads other elements of a matrix that is not square")
    return g.diagonal(x, 0, -2, -1)


@translates("Meshgrid")
def _meshgrid(g: Writer, *lines: Operand, ij_indexing: bool) -> list[Value]:
    axes = list(range(len(lines)))
    if not ij_indexing and len(lines) > 1:
        axes[:2] = 1, 0
    shape = tuple(g.size(lines[axis], 0) for axis in axes)
    return [
        g.broadcast_to(g.reshape(line, tuple(-1 if at == own else 1 for at in axes)), shape)
        for own, line in enumerate(lines)
    ]
