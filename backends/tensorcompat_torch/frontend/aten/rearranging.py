"""Padding, repeating and reordering elements, and the triangles and diagonals of matrices."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcompat.porting.frontend import Lengths, Number, order_after_moving
from tensorcompat_torch.frontend.aten.formulas import same_arguments
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

for _op in ("flip", "tril", "triu", "pad", "pixel_shuffle", "pixel_unshuffle"):
    same_arguments(_op)


@translates("constant_pad_nd")
def _constant_pad(g: Writer, x: Operand, widths: Lengths, value: Number) -> Value:
    return g.pad(x, widths, "constant", value)


@translates("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")
def _reflection_pad(g: Writer, x: Operand, widths: Lengths) -> Value:
    return g.pad(x, widths, "reflect")


@translates("replication_pad1d", "replication_pad2d", "replication_pad3d")
def _replication_pad(g: Writer, x: Operand, widths: Lengths) -> Value:
    return g.pad(x, widths, "replicate")


@translates("roll")
def _roll(g: Writer, x: Operand, shifts: Lengths, dims: Sequence[int]) -> Value:
    return g.roll(x, shifts, dims or None)


@translates("diag_embed")
def _diag_embed(g: Writer, x: Operand, offset: int, dim1: int = -2, dim2: int = -1) -> Value:
    spare, on_diagonal = abs(offset), g.eye(x.shape[-1], dtype="bool")
    squares = g.masked_fill(g.unsqueeze(x, -1), g.logical_not(on_diagonal), 0)
    if offset:
        squares = g.pad(squares, (spare, 0, 0, spare) if offset > 0 else (0, spare, spare, 0))
    return g.permute(squares, order_after_moving(x.ndim + 1, (-2, -1), (dim1, dim2)))


@translates("diagonal_scatter")
def _diagonal_scatter(g: Writer, x: Operand, src: Operand, *place: int) -> Value:
    index = g.diagonal(g.reshape(g.arange(x.count), x.shape), *place)
    return g.reshape(g.setitem(g.flatten(x), index, src), x.shape)


@translates("diag")
def _diag(g: Writer, x: Operand, offset: int) -> Value:
    return _diag_embed(g, x, offset) if x.ndim == 1 else g.diagonal(x, offset)


@translates("channel_shuffle", "native_channel_shuffle")
def _channel_shuffle(g: Writer, x: Operand, groups: int) -> Value:
    batch, channels, *_ = x.shape
    grouped = g.reshape(x, (batch, groups, channels // groups, -1))
    return g.reshape(g.transpose(grouped, 1, 2), x.shape)
