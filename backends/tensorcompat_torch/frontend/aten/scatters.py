"""Writing and reducing at the positions that a tensor names."""

from __future__ import annotations

from tensorcompat.porting.frontend import Number, TensorOrNumber, key_along
from tensorcompat_torch.frontend.aten.formulas import as_tensor, same_arguments, scaled
from tensorcompat_torch.frontend.aten.table import (
    Operand,
    UntranslatableError,
    Value,
    Writer,
    translates,
)

same_arguments("scatter_add")
same_arguments("masked_scatter")

_OLDER_NAMES = {"add": "sum", "multiply": "prod"}
_BAG_MODES = ("sum", "mean", "max")


@translates("scatter")
def _scatter(
    g: Writer,
    x: Operand,
    dim: int,
    index: Operand,
    src: TensorOrNumber,
    *,
    reduce: str | None = None,
) -> Value:
    if reduce is None:
        return g.scatter(x, dim, index, src, torch_gradient=isinstance(src, Value))
    src = src if isinstance(src, Value) else g.full_like(index, src, dtype=x.dtype)
    return _scatter_reduce(g, x, dim, index, src, reduce, include_self=True)


@translates("scatter_reduce")
def _scatter_reduce(
    g: Writer, x: Operand, dim: int, index: Value, src: Value, how: str, *, include_self: bool
) -> Value:
    how = _OLDER_NAMES.get(how, how)
    return g.scatter_reduce(x, dim, index, src, how, include_self=include_self, torch_gradient=True)


def _axis(x: Operand, dim: int) -> int:
    if not x.ndim:
        raise UntranslatableError("it writes to a tensor that has no axis")
    return x.axis(dim)


def _spread(g: Writer, index: Value, dim: int, src: Operand) -> Value:
    """The positions of whole slices, as an index for each of their elements."""
    return g.broadcast_to(g.along(index, dim, src.ndim), src.shape)


@translates("index_add")
def _index_add(
    g: Writer, x: Operand, dim: int, index: Operand, src: Operand, *, alpha: Number
) -> Value:
    return g.scatter_add(x, dim, _spread(g, index, _axis(x, dim), src), scaled(src, alpha))


@translates("index_reduce")
def _index_reduce(
    g: Writer, x: Operand, dim: int, index: Operand, src: Operand, how: str, *, include_self: bool
) -> Value:
    places = _spread(g, index, _axis(x, dim), src)
    return _scatter_reduce(g, x, dim, places, src, how, include_self=include_self)


@translates("index_copy", "index_fill")
def _index_copy(g: Writer, x: Operand, dim: int, index: Operand, value: TensorOrNumber) -> Value:
    return g.setitem(x, key_along(_axis(x, dim), g.flatten(index)), as_tensor(g, value))


@translates("put")
def _put(g: Writer, x: Operand, index: Operand, src: Operand, accumulate: bool) -> Value:
    places = g.flatten(g.where(g.lt(index, 0), index + x.count, index))
    arguments = (g.flatten(x), 0, places, g.flatten(src))
    flat = g.scatter_add(*arguments) if accumulate else g.scatter(*arguments, torch_gradient=True)
    return g.reshape(flat, x.shape)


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
) -> list[Value | None]:
    if scale_grad_by_freq:
        raise UntranslatableError("it scales gradients by frequency")
    bags = g.embedding_bag(
        *(indices, weight, offsets),
        mode=_BAG_MODES[mode],
        per_sample_weights=sample_weights,
        include_last_offset=include_last_offset,
        padding_idx=padding_idx,
    )
    # The other results serve only PyTorch's backward pass.
    return [bags, None, None, None]
