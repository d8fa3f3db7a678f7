"""Ops that pick or move elements, and those that join tensors."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcompat.porting.frontend import Dims, Length, Lengths, Number
from tensorcompat_torch.frontend.aten.table import (
    AtenInfo,
    Operand,
    Part,
    Size,
    UntranslatableError,
    Value,
    Writer,
    translates_both,
)

# How ATen says "to the end".
_NO_END = 2**62


def stored_shape(x: AtenInfo) -> tuple[Length, ...]:
    return (*x.shape, 2) if x.is_complex else x.shape


@translates_both("view.default", "_unsafe_view", "reshape", "_reshape_alias", "unflatten", "ravel")
@translates_both("view_as", "reshape_as")
def _reshape(g: Writer, x: Operand, *_: object) -> Value:
    shape = stored_shape(g.result)
    if shape == stored_shape(x):
        return x
    if sum(isinstance(size, Size) for size in shape) == 1 and 0 not in shape:
        shape = tuple(-1 if isinstance(size, Size) else size for size in shape)
    return g.reshape(x, shape)


@translates_both("flatten")
def _flatten(g: Writer, x: Operand, start: int, end: int) -> Value:
    return g.flatten(x, x.axis(start), x.axis(end)) if x.ndim else _reshape(g, x)


@translates_both("squeeze")
def _squeeze(g: Writer, x: Operand, dims: Dims = None) -> Value:
    """A variable size is named too, since it is squeezed away when it is 1."""
    listed = range(x.ndim) if dims is None else [dims] if isinstance(dims, int) else dims
    axes = [x.axis(dim) for dim in listed] if x.ndim else []
    axes = [axis for axis in axes if x.shape[axis] == 1 or isinstance(x.shape[axis], Size)]
    return g.squeeze(x, axes[0] if len(axes) == 1 else tuple(axes)) if axes else x


@translates_both("unsqueeze")
def _unsqueeze(g: Writer, x: Operand, dim: int) -> Value:
    return g.unsqueeze(x, g.result.axis(dim))


@translates_both("transpose", "swapaxes", "swapdims")
def _transpose(g: Writer, x: Operand, first: int, second: int) -> Value:
    first, second = x.axis(first), x.axis(second)
    return x if first == second else g.transpose(x, first, second)


@translates_both("t")
def _transpose_matrix(g: Writer, x: Operand) -> Value:
    return _transpose(g, x, 0, -1)


@translates_both("permute")
def _permute(g: Writer, x: Operand, dims: Sequence[int]) -> Value:
    order = (*map(x.axis, dims), *[x.ndim] * x.is_complex)
    return x if list(order) == sorted(order) else g.permute(x, order)


@translates_both("expand", "expand_as", "broadcast_to")
def _expand(g: Writer, x: Operand, *_: object, **__: object) -> Value:
    return x if x.shape == g.result.shape else g.broadcast_to(x, stored_shape(g.result))


@translates_both("alias", "clone", "contiguous", "resolve_conj", "resolve_neg")
def _unchanged(g: Writer, x: Operand) -> Value:
    return x


def _part(g: Writer, x: Operand, dim: int, index: Length | slice) -> Part:
    key = (*[slice(None)] * x.axis(dim), index)
    return Part(g.getitem(x, key), key)


@translates_both("select")
def _select(g: Writer, x: Operand, dim: int, index: Length) -> Value:
    return _part(g, x, dim, index)


@translates_both("slice")
def _slice(
    g: Writer, x: Operand, dim: int, start: Length | None, end: Length | None, step: Length
) -> Value:
    end = None if isinstance(end, int) and end >= _NO_END else end
    index = slice(None if start == 0 else start, end, None if step == 1 else step)
    return x if index == slice(None) else _part(g, x, dim, index)


@translates_both("narrow.default")
def _narrow(g: Writer, x: Operand, dim: int, start: Length, length: Length) -> Value:
    first: Number = start
    if isinstance(start, Size) or start < 0:
        first = g.calculate("choose", start < 0, start + x.shape[dim], start)
    return _part(g, x, dim, slice(first, first + length))


@translates_both("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes")
@translates_both("chunk", "unsafe_chunk")
def _split(g: Writer, x: Operand, _: object, dim: int) -> list[Value]:
    lengths = [result.shape[dim] for result in g.results]
    return g.items(g.split(x, lengths, x.axis(dim)), len(lengths))


@translates_both("unbind")
def _unbind(g: Writer, x: Operand, dim: int) -> list[Value]:
    return g.items(g.unbind(x, x.axis(dim)), len(g.results))


@translates_both("unfold")
def _unfold(g: Writer, x: Operand, dim: int, size: Length, step: Length) -> Value:
    windows = g.unfold(x, x.axis(dim), size, step)
    return g.transpose(windows, -1, -2) if x.is_complex else windows


@translates_both("diagonal")
def _diagonal(g: Writer, x: Operand, offset: int, first: int, second: int) -> Value:
    found = g.diagonal(x, offset, x.axis(first), x.axis(second))
    return g.transpose(found, -1, -2) if x.is_complex else found


@translates_both("as_strided")
def _as_strided(g: Writer, x: Operand, size: Lengths, stride: Lengths, offset: Length) -> Value:
    """The tracer passes the tensor that owns the memory, whichever view the source passed."""
    order, start = x.layout
    if order is None:
        raise UntranslatableError("it addresses the memory of a tensor that has gaps or overlaps")
    stored = _permute(g, x, order)
    if x.is_complex:
        doubled = [2 * step for step in stride]
        return g.as_strided(stored, (*size, 2), (*doubled, 1), 2 * (offset - start))
    return g.as_strided(stored, size, stride, offset - start if start != 0 else offset)


@translates_both("repeat", "tile")
def _repeat(g: Writer, x: Operand, counts: Lengths) -> Value:
    return g.tile(x, (*counts, *[1] * x.is_complex))


@translates_both("cat", "concat", "concatenate")
def _cat(g: Writer, tensors: Sequence[Operand], dim: int) -> Value:
    # torch skips a tensor of shape (0,), whatever the rank of the others.
    kept = [x for x in tensors if x.shape != (0,)] or tensors[:1]
    parts = [g.converted(x) for x in kept]
    return parts[0] if len(parts) == 1 else g.cat(parts, g.result.axis(dim))


@translates_both("stack")
def _stack(g: Writer, tensors: Sequence[Operand], dim: int) -> Value:
    return g.stack([g.converted(x) for x in tensors], g.result.axis(dim))
