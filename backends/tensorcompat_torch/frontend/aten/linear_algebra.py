"""Solving, inverting and factoring matrices, by elimination: a few nodes for each row.

Where PyTorch raises for a matrix that is singular or not definite, a port gives inf or NaN.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from tensorcompat_torch.frontend.aten.formulas import fixed
from tensorcompat_torch.frontend.aten.table import (
    Operand,
    UntranslatableError,
    Value,
    Writer,
    translates,
)

# Training keeps a copy of the matrix for each of its rows.
_LARGEST = 256


def _order(matrix: Operand) -> int:
    order = fixed(matrix.shape[-1], "the size of a matrix that is solved or factored")
    if not 1 <= order <= _LARGEST:
        raise UntranslatableError(f"it takes a matrix of {order} rows, and not 1 to {_LARGEST}")
    return order


def _row(g: Writer, x: Value, at: int) -> Any:
    return g.getitem(x, (..., slice(at, at + 1), slice(None)))


def _column(g: Writer, x: Value, at: int) -> Any:
    return g.getitem(x, (..., slice(at, at + 1)))


def _picked(g: Writer, x: Value, dim: int, index: Value) -> Any:
    """The rows (-2) or columns (-1) of each matrix that `index` names."""
    other = g.size(x, -3 - dim)
    spread = index + g.zeros((other,) if dim == -2 else (other, 1), dtype="int64")
    return g.gather(x, dim, spread)


def _solved(g: Writer, matrix: Value, right: Value, order: int, *, pivots: bool = True) -> Any:
    """Gauss-Jordan elimination. The axes before the last two broadcast."""
    batch = g.zeros_like(_row(g, _column(g, matrix, 0) + _column(g, right, 0), 0))
    both, rows = g.cat([matrix + batch, right + batch], -1), g.unsqueeze(g.arange(order), 1)
    for at in range(order):
        if pivots and at < order - 1:
            best = g.argmax(g.where(g.lt(rows, at), -1.0, g.abs(_column(g, both, 0))), -2, True)
            swapped = g.where(g.eq(rows, at), best, g.where(g.eq(rows, best), at, rows))
            both = _picked(g, both, -2, swapped)
        column, rest = _column(g, both, 0), g.getitem(both, (..., slice(1, None)))
        row = _row(g, rest, at) / _row(g, column, at)
        both = g.where(g.eq(rows, at), row, rest - column * row)
    return both


@translates("inverse", "linalg_inv")
def _inverse(g: Writer, matrix: Operand) -> Any:
    order = _order(matrix)
    return _solved(g, matrix, g.eye(order, dtype=matrix.dtype), order)


def _on_either_side(
    g: Writer, matrix: Value, right: Value, order: int, *, left: bool, pivots: bool
) -> Any:
    if left:
        return _solved(g, matrix, right, order, pivots=pivots)
    matrix, right = (g.transpose(x, -1, -2) for x in (matrix, right))
    return g.transpose(_solved(g, matrix, right, order, pivots=pivots), -1, -2)


@translates("linalg_solve")
def _solve(g: Writer, matrix: Operand, right: Operand, *, left: bool) -> Any:
    if right.ndim == 1 or right.shape == matrix.shape[:-1]:
        return g.squeeze(_solved(g, matrix, g.unsqueeze(right, -1), _order(matrix)), -1)
    return _on_either_side(g, matrix, right, _order(matrix), left=left, pivots=True)


@translates("linalg_solve_triangular")
def _solve_triangular(
    g: Writer, matrix: Operand, right: Operand, *, upper: bool, left: bool, unitriangular: bool
) -> Any:
    order = _order(matrix)
    triangle = g.triu(matrix, int(unitriangular)) if upper else g.tril(matrix, -int(unitriangular))
    triangle = triangle + g.eye(order, dtype=matrix.dtype) if unitriangular else triangle
    return _on_either_side(g, triangle, right, order, left=left, pivots=False)


@translates("linalg_cholesky")
def _cholesky(g: Writer, matrix: Operand, *, upper: bool) -> Any:
    """The value comes from one triangle, and the gradient is symmetric."""
    turned = g.transpose(matrix, -1, -2)
    rest = g.stop_gradient(turned if upper else matrix) + g.variation(matrix + turned) * 0.5
    columns, order = [], _order(matrix)
    for at in range(order):
        column = _column(g, rest, 0)
        column = column / g.sqrt(_row(g, column, 0))
        columns.append(g.pad(column, (0, 0, at, 0)))
        below = g.part(column, matrix.ndim - 2, slice(1, None))
        corner = g.getitem(rest, (..., slice(1, None), slice(1, None)))
        rest = corner - below * g.transpose(below, -1, -2)
    factor = g.cat(columns, -1)
    return g.transpose(factor, -1, -2) if upper else factor


def _signed_pivots(g: Writer, matrix: Operand) -> Any:
    """Factors of the determinant. Taking the largest first keeps a singular one's gradient."""
    rest, pivots = matrix, []
    for order in range(_order(matrix), 1, -1):
        best = g.unsqueeze(g.argmax(g.abs(g.flatten(rest, -2)), -1, True), -1)
        down, across = g.floor_divide(best, order), g.remainder(best, order)
        row, column = _picked(g, rest, -2, down), _picked(g, rest, -1, across)
        pivot = g.gather(row, -1, across)
        pivots.append(pivot * (1 - 2 * g.remainder(down + across, 2)))
        rest = rest - column / g.where(g.eq(pivot, 0), 1.0, pivot) * row
        others = g.arange(order - 1)
        rest = _picked(g, rest, -1, others + g.ge(others, across))
        others = g.unsqueeze(others, 1)
        rest = _picked(g, rest, -2, others + g.ge(others, down))
    return g.flatten(g.cat([*pivots, rest], -1), -2)


@translates("det", "linalg_det")
def _det(g: Writer, matrix: Operand) -> Any:
    return g.prod(_signed_pivots(g, matrix), -1)


@translates("slogdet", "linalg_slogdet")
def _slogdet(g: Writer, matrix: Operand) -> Any:
    pivots = _signed_pivots(g, matrix)
    return [g.prod(g.sign(pivots), -1), g.sum(g.log(g.abs(pivots)), -1)]


@translates("logdet")
def _logdet(g: Writer, matrix: Operand) -> Any:
    sign, logarithm = _slogdet(g, matrix)
    return g.where(g.lt(sign, 0), math.nan, logarithm)


@translates("matrix_power", "linalg_matrix_power")
def _matrix_power(g: Writer, matrix: Operand, exponent: int) -> Any:
    if exponent == 0:
        return g.broadcast_to(g.eye(matrix.shape[-1], dtype=matrix.dtype), matrix.shape)
    squares = [matrix if exponent > 0 else _inverse(g, matrix)]
    while len(squares) < abs(exponent).bit_length():
        squares.append(g.matmul(squares[-1], squares[-1]))
    return functools.reduce(
        g.matmul, (x for bit, x in enumerate(squares) if abs(exponent) >> bit & 1)
    )
