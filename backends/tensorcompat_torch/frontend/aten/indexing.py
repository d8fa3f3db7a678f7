"""Reading at the positions that a tensor names."""

from __future__ import annotations

from tensorcompat.porting.frontend import Length
from tensorcompat_torch.frontend.aten.formulas import same_arguments
from tensorcompat_torch.frontend.aten.table import (
    Operand,
    Value,
    Writer,
    translates,
    translates_both,
)

same_arguments("index_select")


@translates_both("index.Tensor", "_unsafe_index")
def _index(g: Writer, x: Operand, indices: list[Operand | None]) -> Value:
    return g.getitem(x, tuple(slice(None) if index is None else index for index in indices))


@translates("gather")
def _gather(g: Writer, x: Operand, dim: int, index: Operand, *, sparse_grad: bool) -> Value:
    return g.gather(x, dim, index)


@translates("take")
def _take(g: Writer, x: Operand, index: Operand) -> Value:
    return g.getitem(g.flatten(x), index)


@translates("take_along_dim")
def _take_along_dim(g: Writer, x: Operand, index: Operand, dim: int | None) -> Value:
    if dim is None:
        return g.getitem(g.flatten(x), g.flatten(index))
    shape = list(g.result.shape)
    places = g.broadcast_to(g.where(g.lt(index, 0), index + x.shape[dim], index), tuple(shape))
    shape[dim] = -1
    return g.gather(g.broadcast_to(x, shape), dim, places)


@translates("one_hot")
def _one_hot(g: Writer, x: Operand, classes: Length) -> Value:
    return g.one_hot(x, classes)
