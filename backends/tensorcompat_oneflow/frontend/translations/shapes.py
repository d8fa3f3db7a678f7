"""Reshaping, joining, splitting and padding."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from tensorcompat.extend import trees
from tensorcompat.porting.frontend import (
    PerAxis,
    Translation,
    UntranslatableError,
    Value,
    always_equal,
    broadcast_shape,
    order_after_moving,
    same_as,
)
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.tensors import shape_of
from tensorcompat_oneflow.frontend.translations.table import TABLE, channels_first, single

# By rank: the key that lifts a tensor which has too few axes.
NewAxes = dict[int, tuple[object, ...]]


def _sizes(g: Writer, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[int, ...]:
    return tuple(map(g.number, shape_of(*args, *kwargs.values())))


def _with_sizes(op: str) -> Translation:
    return lambda g, x, *args, **kwargs: g.call(op, x, _sizes(g, args, kwargs))


TABLE["reshape"] = TABLE["view"] = _with_sizes("reshape")
TABLE["repeat"] = TABLE["tile"] = _with_sizes("tile")
TABLE["permute"], TABLE["flip"] = _with_sizes("permute"), _with_sizes("flip")
TABLE.update({name: same_as(name) for name in ("unsqueeze", "tril", "triu", "diagonal")})
TABLE["expand_dims"] = same_as("unsqueeze")
TABLE["swapaxes"] = TABLE["swapdims"] = same_as("transpose")
TABLE["T"] = TABLE["t"] = lambda g, x: g.permute(x, tuple(reversed(range(x.ndim))))
TABLE["reshape_like"] = lambda g, x, other: g.reshape(x, other.shape)
TABLE["squeeze"] = lambda g, x, dim=None: g.squeeze(x, single(dim))
TABLE["roll"] = lambda g, x, shifts, dims=None: g.roll(x, single(shifts), single(dims))
TABLE["concat"] = lambda g, inputs, dim=0: g.cat([g.cast(x) for x in _filled(inputs)], dim)
TABLE["stack"] = lambda g, inputs, dim=0: g.stack([g.cast(x) for x in inputs], dim)
TABLE["unfold_tensor"] = lambda g, x, dimension, size, step: g.unfold(x, dimension, size, step)
TABLE["unbind"] = lambda g, x, dim=0: g.items(g.unbind(x, dim), len(g.results))


def _filled(tensors: Sequence[Operand]) -> Sequence[Operand]:
    """A tensor of shape (0,) may be joined to any other."""
    return [x for x in tensors if not always_equal(x.shape, (0,))] or tensors


@TABLE.register("flatten")
def _flatten(g: Writer, x: Operand, start_dim: int = 0, end_dim: int = -1) -> Value:
    return x if g.result.ndim == x.ndim else g.flatten(x, start_dim, end_dim)


@TABLE.register("transpose")
def _transpose(
    g: Writer, x: Operand, dim0: Any = None, dim1: int | None = None, perm: Any = None
) -> Value:
    if dim1 is None:
        return g.permute(x, tuple(dim0 if perm is None else perm))
    return g.transpose(x, dim0, dim1)


@TABLE.register("movedim")
def _movedim(
    g: Writer, x: Operand, source: int | Sequence[int], destination: int | Sequence[int]
) -> Value:
    return g.permute(x, order_after_moving(x.ndim, shape_of(source), shape_of(destination)))


@TABLE.register("expand", "broadcast_to")
def _expand(g: Writer, x: Operand, *args: Any, **kwargs: Any) -> Value:
    sizes = _sizes(g, args, kwargs)
    pairs = enumerate(sizes, -len(sizes))
    return g.broadcast_to(x, tuple(x.shape[axis] if size < 0 else size for axis, size in pairs))


@TABLE.register("broadcast_like")
def _broadcast_like(
    g: Writer, x: Value, like: Operand, broadcast_axes: Sequence[int] = ()
) -> Value:
    if broadcast_axes:
        axes = [axis % like.ndim for axis in broadcast_axes]
        x = g.reshape(x, tuple(1 if at in axes else n for at, n in enumerate(like.shape)))
    return g.broadcast_to(x, like.shape)


@TABLE.register("broadcast_tensors")
def _broadcast_tensors(g: Writer, tensors: Sequence[Operand]) -> list[Value]:
    return [g.broadcast_to(x, broadcast_shape(*(y.shape for y in tensors))) for x in tensors]


@TABLE.register("meshgrid")
def _meshgrid(g: Writer, tensors: Sequence[Operand], indexing: str = "ij") -> list[Value]:
    axes = list(range(len(tensors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = tuple(math.prod(tensors[axis].shape) for axis in axes)
    return [
        g.broadcast_to(g.reshape(x, (-1, *[1] * (len(axes) - 1 - axis))), shape)
        for x, axis in zip(tensors, axes, strict=True)
    ]


def _at_least(new_axes: NewAxes) -> Translation:
    return lambda g, *tensors: [
        g.getitem(x, new_axes[x.ndim]) if x.ndim in new_axes else x for x in trees.leaves(tensors)
    ]


_TO_1D: NewAxes = {0: (None,)}
_TO_2D: NewAxes = {0: (None, None), 1: (None,)}
_TO_3D: NewAxes = {0: (None,) * 3, 1: (None, ..., None), 2: (..., None)}
TABLE.update({f"atleast_{n}d": _at_least(to) for n, to in enumerate((_TO_1D, _TO_2D, _TO_3D), 1)})


def _stacking(dim: int, new_axes: NewAxes) -> Translation:
    def translation(g: Writer, tensors: Sequence[Operand]) -> Value:
        parts = [
            g.getitem(g.cast(x), new_axes[x.ndim]) if x.ndim in new_axes else g.cast(x)
            for x in tensors
        ]
        return g.cat(parts, min(dim, g.result.ndim - 1))

    return translation


TABLE["hstack"] = _stacking(1, _TO_1D)
TABLE["vstack"] = TABLE["row_stack"] = _stacking(0, _TO_2D)
TABLE["column_stack"] = _stacking(1, {0: (None, None), 1: (..., None)})
TABLE["dstack"] = _stacking(2, _TO_3D)


@TABLE.register("split")
def _split(
    g: Writer, x: Operand, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> list[Value]:
    sizes = split_size_or_sections
    return g.items(
        g.split(x, sizes if isinstance(sizes, int) else tuple(sizes), dim), len(g.results)
    )


@TABLE.register("chunk")
def _chunk(g: Writer, x: Operand, chunks: int, dim: int = 0) -> list[Value]:
    return g.items(g.chunk(x, chunks, dim), len(g.results))


@TABLE.register("tensor_split")
def _tensor_split(g: Writer, x: Operand, indices_or_sections: Any, dim: int = 0) -> list[Value]:
    cuts = indices_or_sections
    if isinstance(cuts, int):
        each_has, longer = g.size(x, dim) // cuts, g.size(x, dim) % cuts
        cuts = [at * each_has + g.calculate("min", at, longer) for at in range(1, cuts)]
    bounds = itertools.pairwise([None, *cuts, None])
    return [g.part(x, dim, slice(*pair)) for pair in bounds]


TABLE["hsplit"] = lambda g, x, cuts: _tensor_split(g, x, cuts, int(x.ndim > 1))
TABLE["vsplit"] = _tensor_split


@TABLE.register("diag")
def _diag(g: Writer, x: Operand, diagonal: int = 0) -> Value:
    if x.ndim == 2:
        return g.diagonal(x, diagonal)
    square = g.where(g.eye(x.shape[0], dtype="bool"), x, g.zeros_like(x))
    above, below = max(diagonal, 0), max(-diagonal, 0)
    return g.pad(square, (above, below, below, above)) if diagonal else square


@TABLE.register("as_strided")
def _as_strided(
    g: Writer, x: Operand, size: Sequence[int], stride: Sequence[int], storage_offset: int = 0
) -> Value:
    if x.traced.tensor.storage_offset() or not x.traced.tensor.is_contiguous():
        raise UntranslatableError("OneFlow ignores the layout of a view here; clone it first")
    return g.as_strided(x, tuple(size), tuple(stride), storage_offset)


@TABLE.register("pad")
def _pad(
    g: Writer, x: Operand, pad: Sequence[int], mode: str = "constant", value: float = 0
) -> Value:
    return g.pad(x, tuple(pad), mode, value if mode == "constant" and value else None)


@TABLE.register("pixel_shuffle")
def _pixel_shuffle(g: Writer, x: Operand, h_upscale_factor: int, w_upscale_factor: int) -> Value:
    is_square = always_equal(h_upscale_factor, w_upscale_factor)
    return g.pixel_shuffle(
        x, h_upscale_factor if is_square else (h_upscale_factor, w_upscale_factor)
    )


@TABLE.register("unfold")
def _image_to_columns(
    g: Writer,
    x: Operand,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
    data_format: str = "channels_first",
) -> Value:
    channels_first(data_format)
    return g.im2col(x, *map(single, (kernel_size, dilation, padding, stride)))


@TABLE.register("fold")
def _columns_to_image(
    g: Writer,
    x: Operand,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
    data_format: str = "channels_first",
) -> Value:
    channels_first(data_format)
    return g.col2im(x, *map(single, (output_size, kernel_size, dilation, padding, stride)))
