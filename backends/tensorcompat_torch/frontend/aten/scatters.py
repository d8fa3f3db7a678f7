"""Writing and reducing at the positions that a tensor names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat.porting.frontend import key_along
from tensorcompat_torch.frontend.aten.formulas import as_tensor, same_arguments, scaled
from tensorcompat_torch.frontend.aten.table import (
    Operand,
    UntranslatableError,
    Value,
    Writer,
    translates,
)

same_arguments("scatter_add")

_BAG_SUM, _BAG_MEAN, _BAG_MAX = range(3)


def scattered(g: Writer, x: Value, dim: int, index: Value, src: Value, rank: int) -> Any:
    return g.scattered(x, dim, index, src, rank, is_float=g.result.is_float)


def _largest(g: Writer, x: Value, dim: int, index: Value, src: Value, rank: int) -> Any:
    """Writes the first of the largest values for each place, by writing it last."""
    order = g.flip(g.item(g.sort(src, dim, True), 1), (dim,))
    return g.written(x, dim, g.gather(index, dim, order), g.gather(src, dim, order), rank)


def _hits(g: Writer, x: Value, dim: int, index: Value) -> Any:
    """How often each place is named."""
    ones = g.ones_like(index, dtype="int64")
    return g.scatter_add(g.zeros_like(x, dtype="int64"), dim, index, ones)


def _fitted(g: Writer, src: Any, index: Operand) -> Any:
    """The part of a tensor that `index` covers, or a number in that shape."""
    if not isinstance(src, Operand):
        return g.full_like(index, src, dtype=g.result.dtype)
    if src.shape == index.shape:
        return src
    if not src.ndim or not index.ndim:
        raise UntranslatableError("only one of index and src has no axis")
    return g.getitem(src, tuple(slice(size) for size in index.shape))


def _extreme(g: Writer, x: Value, dim: int, index: Value, src: Value, include_self: bool) -> Any:
    """Equal values share the gradient. PyTorch counts `x` among them even where it is left out."""
    plain = g.stop_gradient(x)
    best = _largest(g, plain, dim, index, g.stop_gradient(src), g.result.ndim)
    best = g.maximum(best, plain) if include_self else best
    if not g.result.is_float:
        return best
    own, given = g.eq(x, best), g.eq(src, g.gather(best, dim, index))
    counts = g.scatter_add(g.astype(own, "int64"), dim, index, g.astype(given, "int64"))
    kept = own if include_self else g.eq(_hits(g, x, dim, index), 0)
    shares = g.where(kept, g.variation(x), 0.0)
    shares = g.scatter_add(shares, dim, index, g.where(given, g.variation(src), 0.0))
    return best + shares / g.clamp(counts, 1)


def _reduced(
    g: Writer, x: Value, dim: int, index: Value, src: Value, how: str, include_self: bool
) -> Any:
    if how == "amax":
        return _extreme(g, x, dim, index, src, include_self)
    if how == "amin":
        return -_extreme(g, -x, dim, index, -src, include_self)
    if how not in ("sum", "add", "mean"):
        raise UntranslatableError(f"it reduces by {how!r}")
    hits = _hits(g, x, dim, index)
    start = x if include_self else g.masked_fill(x, g.gt(hits, 0), 0)
    totals = g.scatter_add(start, dim, index, src)
    if how != "mean":
        return totals
    counts = g.astype(hits + 1 if include_self else g.clamp(hits, 1), g.result.dtype)
    return totals / counts if g.result.is_float else g.floor_divide(totals, counts)


def _axis(x: Operand, dim: int) -> int:
    if not x.ndim:
        raise UntranslatableError("it writes to a tensor that has no axis")
    return x.axis(dim)


@translates("scatter")
def _scatter(
    g: Writer, x: Operand, dim: int, index: Operand, src: Any, *, reduce: str | None = None
) -> Any:
    if reduce is not None:
        return _scatter_reduce(g, x, dim, index, src, reduce, include_self=True)
    if not isinstance(src, Operand):
        return g.masked_fill(x, g.gt(_hits(g, x, dim, index), 0), src)
    return scattered(g, x, _axis(x, dim), index, _fitted(g, src, index), x.ndim)


@translates("scatter_reduce")
def _scatter_reduce(
    g: Writer, x: Operand, dim: int, index: Operand, src: Any, how: str, *, include_self: bool
) -> Any:
    return _reduced(g, x, _axis(x, dim), index, _fitted(g, src, index), how, include_self)


def _spread(g: Writer, index: Value, dim: int, shape: Sequence[Any]) -> Any:
    """The positions of whole slices, as an index for each of their elements."""
    return g.broadcast_to(g.along(index, dim, len(shape)), shape)


@translates("index_add")
def _index_add(g: Writer, x: Operand, dim: int, index: Operand, src: Operand, *, alpha: Any) -> Any:
    return g.scatter_add(x, dim, _spread(g, index, _axis(x, dim), src.shape), scaled(src, alpha))


@translates("index_reduce")
def _index_reduce(
    g: Writer, x: Operand, dim: int, index: Operand, src: Operand, how: str, *, include_self: bool
) -> Any:
    dim = _axis(x, dim)
    return _reduced(g, x, dim, _spread(g, index, dim, src.shape), src, how, include_self)


@translates("index_copy", "index_fill")
def _index_copy(g: Writer, x: Operand, dim: int, index: Operand, value: Any) -> Any:
    return g.setitem(x, key_along(_axis(x, dim), g.flatten(index)), as_tensor(g, value))


@translates("put")
def _put(g: Writer, x: Operand, index: Operand, src: Operand, accumulate: bool) -> Any:
    places = g.flatten(g.where(g.lt(index, 0), index + x.count, index))
    arguments = (g.flatten(x), 0, places, g.flatten(src))
    return g.reshape(
        g.scatter_add(*arguments) if accumulate else scattered(g, *arguments, 1), x.shape
    )


@translates("masked_scatter")
def _masked_scatter(g: Writer, x: Operand, mask: Operand, src: Operand) -> Any:
    chosen = g.flatten(g.broadcast_to(mask, g.result.shape))
    # The places that keep their value read a zero before the source, which may be empty.
    read = g.index_select(g.pad(g.flatten(src), (1, 0)), 0, g.cumsum(chosen, 0) * chosen)
    return g.where(mask, g.reshape(read, g.result.shape), x)


@translates("embedding_bag")
def _embedding_bag(
    g: Writer,
    weight: Operand,
    indices: Operand,
    offsets: Operand,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    sample_weights: Operand | None,
    include_last_offset: bool,
    padding_idx: int | None = None,
) -> Any:
    if scale_grad_by_freq:
        raise UntranslatableError("it scales gradients by frequency")
    (count,), (bags, width) = indices.shape, g.result.shape
    rows = g.embedding(indices, weight)
    rows = rows if sample_weights is None else rows * g.unsqueeze(sample_weights, 1)
    bag = g.part(g.cumsum(_hits(g, g.zeros((count + 1,)), 0, offsets), 0), 0, slice(-1)) - 1
    # One more bag takes what belongs to none.
    if padding_idx is not None:
        bag = g.where(g.eq(indices, padding_idx % weight.shape[0]), bags, bag)
    out, index = g.zeros((bags + 1, width), dtype=weight.dtype), _spread(g, bag, 0, (count, width))
    if mode == _BAG_MAX:
        out = _largest(g, out, 0, index, rows, 2)
    else:
        out = _reduced(g, out, 0, index, rows, "sum" if mode == _BAG_SUM else "mean", False)
    # The other results serve only PyTorch's backward pass.
    return [g.part(out, 0, slice(-1)), None, None, None]
