"""Products beyond the plain matrix product, and distances."""

from __future__ import annotations

import functools
import math
from typing import Any

from tensorcompat.porting.frontend import Number
from tensorcompat_torch.frontend.aten.formulas import is_exactly, same_arguments, scaled
from tensorcompat_torch.frontend.aten.table import (
    Operand,
    UntranslatableError,
    Value,
    Writer,
    translates,
    translates_complex,
)

same_arguments("matmul", "dot", "vdot", "mv")

# With more points than this on a side, PyTorch gets Euclidean distances from a matrix product.
_FEW_POINTS = 25
_ALWAYS_BY_PRODUCT, _NEVER_BY_PRODUCT = 1, 2


@translates("einsum")
def _einsum(g: Writer, equation: str, operands: list[Operand], *, path: object) -> Value:
    return g.einsum(equation, *operands)


@translates("linalg_multi_dot")
def _multi_dot(g: Writer, factors: list[Value]) -> Value:
    return functools.reduce(g.matmul, factors)


@translates("tensordot")
def _tensordot(g: Writer, x: Operand, other: Operand, own: list[int], others: list[int]) -> Value:
    return g.tensordot(x, other, own, others)


@translates("inner")
def _inner(g: Writer, x: Operand, other: Operand) -> Value:
    return g.tensordot(x, other, [-1], [-1]) if x.ndim and other.ndim else x * other


@translates("outer", "ger")
def _outer(g: Writer, x: Operand, other: Operand) -> Value:
    return g.unsqueeze(x, 1) * other


def _added(g: Writer, x: Operand, product: Value, beta: Any, alpha: Any) -> Value:
    """With a `beta` of 0, `x` is not read: it is often uninitialised."""
    if not g.result.is_float:
        beta, alpha = int(beta), int(alpha)
    product = scaled(product, alpha)
    return product if is_exactly(beta, 0) else scaled(x, beta) + product


def _unless_zero(g: Writer, product: Value, alpha: Number) -> Value:
    """With an `alpha` of 0, BLAS reads neither factor, so no NaN in them reaches the result."""
    if isinstance(alpha, (int, float)) and alpha != 0:
        return product
    return g.masked_fill(product, g.eq(g.full((), alpha), 0), 0)


@translates("addmv", "addmm", "baddbmm")
def _add_product(
    g: Writer, x: Operand, a: Operand, b: Operand, *, beta: Number, alpha: Number
) -> Value:
    return _added(g, x, _unless_zero(g, g.matmul(a, b), alpha), beta, alpha)


@translates_complex("addmv", "addmm", "baddbmm")
def _add_complex_product(g: Writer, *_: Operand, beta: Number, alpha: Number) -> Any:
    if alpha == 0:
        raise UntranslatableError("its alpha is 0; leave the product out")
    return NotImplemented


@translates("addbmm")
def _addbmm(g: Writer, x: Operand, a: Operand, b: Operand, *, beta: Number, alpha: Number) -> Value:
    return _added(g, x, _unless_zero(g, g.einsum("bij,bjk->ik", a, b), alpha), beta, alpha)


@translates("addr")
def _addr(g: Writer, x: Operand, a: Operand, b: Operand, *, beta: Number, alpha: Number) -> Value:
    return _added(g, x, _outer(g, a, b), beta, alpha)


@translates("bilinear")
def _bilinear(
    g: Writer, x: Operand, other: Operand, weight: Operand, bias: Operand | None
) -> Value:
    out = g.einsum("...i,oij,...j->...o", x, weight, other)
    return out if bias is None else out + bias


@translates("linalg_cross", "cross")
def _cross(g: Writer, x: Operand, other: Operand, dim: int | None) -> Value:
    if dim is None:
        dim = next(axis for axis, size in enumerate(x.shape) if is_exactly(size, 3))
    return g.cross(x, other, dim)


@translates("cosine_similarity")
def _cosine_similarity(g: Writer, x: Operand, other: Operand, dim: int, eps: float) -> Value:
    return g.cosine_similarity(x, other, dim, eps, torch_gradient=True)


@translates("pairwise_distance")
def _pairwise_distance(
    g: Writer, x: Operand, other: Operand, order: float, eps: float, keepdim: bool
) -> Value:
    return g.vector_norm(x - other + eps, order, -1, keepdim)


def _distances(g: Writer, x: Operand, other: Operand, order: float) -> Value:
    gaps = g.unsqueeze(x, -2) - g.unsqueeze(other, -3)
    lengths = g.vector_norm(gaps, order, -1)
    # Unlike a norm, this count of differing elements is NaN if one of them is.
    return g.masked_fill(lengths, g.any(g.isnan(gaps), -1), math.nan) if order == 0 else lengths


@translates("cdist", "_cdist_forward")
def _cdist(g: Writer, x: Operand, other: Operand, order: float, mode: int | None) -> Value:
    counts = [points.shape[-2] for points in (x, other)]
    many = any(isinstance(count, int) and count > _FEW_POINTS for count in counts)
    if order != 2 or mode == _NEVER_BY_PRODUCT or not (many or mode == _ALWAYS_BY_PRODUCT):
        return _distances(g, x, other, order)
    columns = g.transpose(other, -1, -2)
    squares = g.sum(g.square(x), -1, True) - g.matmul(x, columns) * 2
    squares = squares + g.sum(g.square(columns), -2, True)
    vanishes = g.le(squares, 0)
    return g.where(vanishes, 0.0, g.sqrt(g.where(vanishes, 1.0, squares)))


@translates("pdist", "_pdist_forward")
def _pdist(g: Writer, x: Operand, order: float) -> Value:
    count = x.shape[0]
    above = g.triu(g.ones((count, count), dtype="bool"), 1)
    return g.getitem(_distances(g, x, x, order), above)
