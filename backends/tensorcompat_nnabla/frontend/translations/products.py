"""Affine layers and other products. Attention is made of these."""

from __future__ import annotations

from tensorcompat.porting.frontend import Value
from tensorcompat_nnabla.frontend.axes import flat, merged
from tensorcompat_nnabla.frontend.table import Operand, Writer, translates

translates("Einsum")(lambda g, *operands, equation: g.einsum(equation, *operands))


@translates("Affine")
def affine(
    g: Writer, x: Operand, weight: Operand, bias: Operand | None = None, *, base_axis: int
) -> Value:
    base_axis += x.ndim if base_axis < 0 else 0
    y = g.linear(merged(x, base_axis), g.transpose(merged(weight, 1), 0, 1), flat(bias))
    if weight.ndim == 2:
        return y
    batch = (-1,) if base_axis == 1 else g.sizes(x, range(base_axis))
    return g.reshape(y, (*batch, *weight.shape[1:]))


@translates("BatchMatmul")
def _batch_matmul(
    g: Writer, a: Operand, b: Operand, *, transpose_a: bool, transpose_b: bool
) -> Value:
    left = g.transpose(a, -2, -1) if transpose_a else a
    return g.matmul(left, g.transpose(b, -2, -1) if transpose_b else b)
