"""Indexing, gathering and scattering."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat.extend import trees
from tensorcompat.porting.frontend import (
    TensorOrNumber,
    UntranslatableError,
    Value,
    always_equal,
    key_along,
    symbolic,
)
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.translations.table import TABLE, number_as

_ALL = slice(None)

TABLE["select"] = lambda g, x, dim, index: g.part(x, dim, index)
TABLE["index_select"] = lambda g, x, dim, index: g.index_select(x, dim, _long(g, index))
TABLE["dim_gather"] = lambda g, x, dim, index, sparse_grad=False: g.gather(x, dim, _long(g, index))
TABLE["gather_nd"] = lambda g, params, indices: g.getitem(params, _columns(g, indices))


def _long(g: Writer, index: Operand) -> Value:
    return g.cast(index, "int64")


def _columns(g: Writer, indices: Operand) -> tuple[Value, ...]:
    return tuple(g.items(g.unbind(_long(g, indices), -1), indices.shape[-1]))


def _is_mask(part: object) -> bool:
    return isinstance(part, Operand) and part.dtype == "bool"


def _parts(g: Writer, part: Any) -> list[Any]:
    """A constant mask stands for the positions that it picks, along each of its axes."""
    if isinstance(part, bool):
        raise UntranslatableError("its key holds a bool")
    if isinstance(part, slice):
        return [slice(*map(g.number, (part.start, part.stop, part.step)))]
    if _is_mask(part) and part.varies:
        return [part]
    if _is_mask(part):
        part = part.known("the shape of its result")
    elif isinstance(part, Operand):
        return [_long(g, part)]
    elif isinstance(part, (list, tuple, np.ndarray)):
        part = np.asarray(symbolic.specialized(trees.map_leaves(g.number, part)))
    else:
        return [int(part) if isinstance(part, np.integer) else part]
    arrays = np.nonzero(part) if part.dtype == bool else [part]
    return [g.constant(array.astype(np.int64)) for array in arrays]


def _keys(g: Writer, key: Any) -> list[tuple[Any, ...]]:
    """The keys to apply in turn. OneFlow applies integers before tensors, and NumPy with them."""
    is_spread = isinstance(key, list) and any(
        part is None or isinstance(part, (slice, list, type(...))) for part in key
    )
    given = key if isinstance(key, tuple) or is_spread else [key]
    parts = tuple(found for part in given for found in _parts(g, part))
    if all(part is ... or (isinstance(part, slice) and always_equal(part, _ALL)) for part in parts):
        return []
    if not all(any(isinstance(part, kind) for part in parts) for kind in (int, Value)):
        return [parts]
    if any(_is_mask(part) and part.ndim != 1 for part in parts):
        raise UntranslatableError("its key holds both integers and a mask of several axes")
    basic = tuple(_ALL if isinstance(part, Value) else part for part in parts)
    rest = [part for part in parts if not isinstance(part, int)]
    return [basic, tuple(p if p is ... or isinstance(p, Value) else _ALL for p in rest)]


@TABLE.register("getitem")
def _getitem(g: Writer, x: Value, key: Any) -> Value:
    for step in _keys(g, key):
        x = g.getitem(x, step)
    return x


@TABLE.register("setitem")
def _setitem(g: Writer, x: Operand, key: Any, value: TensorOrNumber) -> Value:
    if _is_mask(key) and (
        not isinstance(value, Operand) or always_equal(value.shape, [1] * min(value.ndim, 1))
    ):
        mask = g.getitem(key, (..., *[None] * (x.ndim - key.ndim))) if x.ndim > key.ndim else key
        if isinstance(value, Operand):
            return g.where(mask, g.cast(value), x)
        return g.masked_fill(x, mask, number_as(value, x.dtype))
    value = g.cast(value) if isinstance(value, Operand) else number_as(value, x.dtype)
    first, *others = _keys(g, key) or [(...,)]
    for inner in others:
        value = g.setitem(g.getitem(x, first), inner, value)
    return g.setitem(x, first, value)


@TABLE.register("narrow")
def _narrow(g: Writer, x: Operand, dim: int, start: int, length: int) -> Value:
    if start < 0:
        g.note("OneFlow's narrow adds the rank to a negative start, and so does the port.")
        start += x.ndim
    return g.part(x, dim, slice(start, start + length))


@TABLE.register("slice")
def _slice(
    g: Writer,
    x: Operand,
    start: Sequence[int],
    stop: Sequence[int],
    step: Sequence[int],
    *_: object,
    **__: object,
) -> Value:
    return g.getitem(x, tuple(map(slice, start, stop, step)))


@TABLE.register("slice_update")
def _slice_update(
    g: Writer,
    x: Operand,
    value: Operand,
    start: Sequence[int],
    stop: Sequence[int],
    step: Sequence[int],
) -> Value:
    return g.setitem(x, tuple(map(slice, start, stop, step)), value)


@TABLE.register("gather")
def _take(g: Writer, x: Operand, indices: Operand, axis: int) -> Value:
    if x.ndim == 2 and axis == 0 and x.is_float:
        return g.embedding(_long(g, indices), x)
    return g.getitem(x, key_along(axis, _long(g, indices)))


@TABLE.register("batch_gather")
def _batch_gather(g: Writer, x: Operand, indices: Operand) -> Value:
    """The last axis of `indices` picks. Its others are the batch."""
    dim, rest = indices.ndim - 1, g.sizes(x, range(indices.ndim, x.ndim))
    index = g.getitem(indices, (..., *[None] * len(rest)))
    return g.gather(x, dim, g.broadcast_to(index, (*g.sizes(indices), *rest)))


@TABLE.register("embedding")
def _embedding(
    g: Writer,
    weight: Operand,
    indices: Operand,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
) -> Value:
    options = {"scale_grad_by_freq": True} if scale_grad_by_freq else {}
    return g.embedding(_long(g, indices), weight, padding_idx, **options)


@TABLE.register("one_hot")
def _one_hot(
    g: Writer, x: Operand, num_classes: int = -1, on_value: float = 1, off_value: float = 0
) -> Value:
    if num_classes == -1:
        num_classes = int(x.known("the shape of its result").max()) + 1
    hot = g.one_hot(_long(g, x), num_classes)
    if (on_value, off_value, g.result.dtype) == (1, 0, "int64"):
        return hot
    return g.where(g.eq(hot, 1), g.full((), on_value, dtype=g.result.dtype), off_value)


def _sources(g: Writer, index: Operand, src: TensorOrNumber) -> Value:
    return src if isinstance(src, Operand) else g.full_like(index, src, dtype=g.result.dtype)


@TABLE.register("scatter_add")
def _scatter_add(g: Writer, x: Operand, dim: int, index: Operand, src: TensorOrNumber) -> Value:
    return g.scatter_add(x, dim, _long(g, index), _sources(g, index, src))


@TABLE.register("scatter")
def _scatter(
    g: Writer, x: Operand, dim: int, index: Operand, src: TensorOrNumber, reduce: str | None = None
) -> Value:
    if reduce == "add":
        return _scatter_add(g, x, dim, index, src)
    if reduce == "multiply":
        return g.scatter_reduce(x, dim, index, _sources(g, index, src), "prod")
    if isinstance(src, Operand):
        return g.scatter(x, dim, index, src, torch_gradient=True)
    return g.scatter(x, dim, index, number_as(src, x.dtype))


@TABLE.register("index_add")
def _index_add(
    g: Writer, x: Operand, dim: int, index: Operand, source: Operand, alpha: float = 1
) -> Value:
    spread = g.broadcast_to(g.along(_long(g, index), dim % x.ndim, x.ndim), source.shape)
    return g.scatter_add(x, dim, spread, source if alpha == 1 else source * alpha)


@TABLE.register("tensor_scatter_nd_update")
def _scatter_nd_update(g: Writer, tensor: Operand, indices: Operand, updates: Operand) -> Value:
    """An update that another overwrites still gets the gradient of its place."""
    places = g.reshape(g.arange(math.prod(tensor.shape)), tensor.shape)
    places = g.flatten(g.getitem(places, _columns(g, indices)))
    flat = g.scatter(g.flatten(tensor), 0, places, g.flatten(updates), torch_gradient=True)
    return g.reshape(flat, tensor.shape)
