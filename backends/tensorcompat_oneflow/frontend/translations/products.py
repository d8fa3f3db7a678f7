"""Matrix products and inverses."""

from __future__ import annotations

from typing import Any

from tensorcompat.porting.frontend import Value, broadcast_shape
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.translations.table import TABLE

TABLE["mm"] = lambda g, x, mat2: g.matmul(x, mat2)
TABLE["dot"] = lambda g, x, other: g.matmul(x, other)
TABLE["matrix_vector_product"] = lambda g, x, vec: g.matmul(x, vec)
TABLE["inv"] = lambda g, x: g.inv(x)
TABLE["einsum"] = lambda g, equation, operands: g.einsum(equation, *map(g.cast, operands))


@TABLE.register("functional.linear")
def _linear(g: Writer, x: Operand, weight: Operand, bias: Operand | None = None) -> Value:
    if x.ndim > 1 and weight.ndim > 1:
        return g.linear(x, weight, bias)
    product = _matmul(g, x, weight, transpose_b=True)
    return product if bias is None else product + bias


@TABLE.register("matmul", "batch_matmul")
def _matmul(
    g: Writer,
    x: Operand,
    other: Operand,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
) -> Value:
    if (x.ndim, other.ndim) in ((1, 1), (1, 2), (2, 1)):
        if transpose_a or transpose_b or alpha != 1:
            g.note(
                "With a vector, OneFlow's matmul ignores transposes and alpha, so Linear uses its "
                "weight untransposed. The port does too."
            )
        return g.matmul(g.cast(x), g.cast(other))
    first, second = (
        g.transpose(g.cast(part), -1, -2) if swap else g.cast(part)
        for part, swap in ((x, transpose_a), (other, transpose_b))
    )
    product = g.matmul(first, second)
    return product if alpha == 1 else product * alpha


@TABLE.register("baddbmm")
def _baddbmm(
    g: Writer, x: Operand, batch1: Operand, batch2: Operand, beta: float = 1.0, alpha: float = 1.0
) -> Value:
    product = _matmul(g, batch1, batch2, alpha=alpha)
    return product + x * beta if beta else product


@TABLE.register("tensordot")
def _tensordot(g: Writer, a: Operand, b: Operand, dims_a: Any, dims_b: Any = None) -> Value:
    if dims_b is None:
        dims_a, dims_b = range(a.ndim - dims_a, a.ndim), range(dims_a)
    return g.tensordot(a, b, dims_a, dims_b)


@TABLE.register("linalg_cross")
def _cross(g: Writer, x: Operand, other: Operand, dim: int | None = None) -> Value:
    axis = broadcast_shape(x.shape, other.shape).index(3) if dim is None else dim
    return g.cross(x, other, axis % g.result.ndim - g.result.ndim)


@TABLE.register("bias_add")
def _bias_add(g: Writer, x: Operand, bias: Operand, axis: int = 1) -> Value:
    return x + g.along(bias, axis % x.ndim, x.ndim)


@TABLE.register("stft")
def _stft(g: Writer, x: Operand, *args: Any, return_complex: bool = False, **kwargs: Any) -> Value:
    return g.stft(x, *args[:8], **kwargs)
