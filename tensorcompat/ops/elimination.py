"""The factorisations behind linear algebra, written in ops. No matrix here is empty.

No value is read, so a static graph chooses its pivots anew in each pass. All but the determinant
split the matrix in halves: most of the work is then in matrix products, and a backward pass keeps
few copies of the matrix.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from tensorcompat import ops
from tensorcompat.core.backend import Tensor
from tensorcompat.ops.movement import narrow, take


def transposed(x: Tensor) -> Tensor:
    return ops.transpose(x, -1, -2)


def _cut(x: Tensor, dim: int, at: int) -> tuple[Tensor, Tensor]:
    dim %= len(x.shape)
    head = narrow(x, dim=dim, start=0, length=at)
    return head, narrow(x, dim=dim, start=at, length=x.shape[dim] - at)


def _blocks(x: Tensor, at: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The top left, top right, bottom left and bottom right, the first with `at` rows."""
    top, bottom = _cut(x, -2, at)
    return (*_cut(top, -1, at), *_cut(bottom, -1, at))


def _joined(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    """The inverse of `_blocks`."""
    return ops.cat([ops.cat([a, b], -1), ops.cat([c, d], -1)], -2)


def reordered(x: Tensor, order: Tensor) -> Tensor:
    """The rows of each matrix in `order`, of shape (..., rows, 1), which broadcasts to `x`."""
    *batch, rows, columns = x.shape
    if batch:
        starts = ops.mul(ops.arange(math.prod(batch), like=x), rows)
        order = ops.add(order, ops.reshape(starts, (*batch, 1, 1)))
    picked = take(ops.reshape(x, (-1, columns)), ops.flatten(order), dim=0)
    return ops.reshape(picked, tuple(x.shape))


def _largest_first(column: Tensor) -> tuple[Tensor, Tensor]:
    """The order that swaps the largest entry with the first, and whether those are two."""
    best = ops.argmax(ops.abs(ops.stop_gradient(column)), -2, keepdim=True)
    rows = ops.unsqueeze(ops.arange(column.shape[-2], like=column), 1)
    order = ops.where(ops.eq(rows, 0), best, ops.where(ops.eq(rows, best), 0, rows))
    return order, ops.ne(best, 0)


def _multipliers(column: Tensor, pivot: Tensor) -> Tensor:
    """Under a pivot of 0 there is nothing to eliminate."""
    return ops.div(column, ops.where(ops.eq(pivot, 0), math.inf, pivot))


def substituted(a: Tensor, b: Tensor, *, upper: bool, unit: bool) -> Tensor:
    """Solves `a @ x = b`, reading one triangle of `a`. `b` has all the leading axes."""
    n = a.shape[-1]
    if n == 1:
        return b if unit else ops.div(b, a)
    first, above, below, last = _blocks(a, n // 2)
    top, bottom = _cut(b, -2, n // 2)
    if upper:
        bottom = substituted(last, bottom, upper=upper, unit=unit)
        top = substituted(first, ops.sub(top, ops.matmul(above, bottom)), upper=upper, unit=unit)
    else:
        top = substituted(first, top, upper=upper, unit=unit)
        bottom = substituted(last, ops.sub(bottom, ops.matmul(below, top)), upper=upper, unit=unit)
    return ops.cat([top, bottom], -2)


class LU(NamedTuple):
    """`reordered(x, order)` is a lower triangle with a unit diagonal, times an upper one."""

    # Both triangles in one matrix.
    factors: Tensor
    order: Tensor
    # Whether `order` takes an odd number of swaps, with shape (..., 1, 1).
    is_odd: Tensor


def lu(x: Tensor) -> LU:
    """Elimination with partial pivoting. `x` has at least as many rows as columns."""
    if x.shape[-1] == 1:
        order, is_odd = _largest_first(x)
        if x.shape[-2] == 1:
            return LU(x, order, is_odd)
        pivot, rest = _cut(reordered(x, order), -2, 1)
        return LU(ops.cat([pivot, _multipliers(rest, pivot)], -2), order, is_odd)
    half = x.shape[-1] // 2
    left, right = _cut(x, -1, half)
    first = lu(left)
    corner, below = _cut(first.factors, -2, half)
    above, rest = _cut(reordered(right, first.order), -2, half)
    above = substituted(corner, above, upper=False, unit=True)
    second = lu(ops.sub(rest, ops.matmul(below, above)))
    settled, moving = _cut(first.order, -2, half)
    return LU(
        _joined(corner, above, reordered(below, second.order), second.factors),
        ops.cat([settled, reordered(moving, second.order)], -2),
        ops.ne(first.is_odd, second.is_odd),
    )


def cholesky_factor(x: Tensor) -> Tensor:
    """From the lower triangle. Unless `x` is positive definite, its diagonal has a 0 or NaN."""
    if x.shape[-1] == 1:
        return ops.sqrt(x)
    first, above, below, last = _blocks(x, x.shape[-1] // 2)
    first = cholesky_factor(first)
    solved = substituted(first, transposed(below), upper=False, unit=False)
    below = transposed(solved)
    last = cholesky_factor(ops.sub(last, ops.matmul(below, solved)))
    return _joined(first, ops.zeros_like(above), below, last)


class _Step(NamedTuple):
    """One step of complete pivoting: the swaps, then the first row and column that they gave."""

    row_order: Tensor
    column_order: Tensor
    is_odd: Tensor
    pivot: Tensor
    row: Tensor
    column: Tensor


def _columns_reordered(x: Tensor, order: Tensor) -> Tensor:
    return transposed(reordered(transposed(x), order))


def _completely_pivoted(x: Tensor) -> tuple[list[_Step], Tensor]:
    """The steps from the last to the first, and the 1 by 1 matrix that they leave.

    Taking the largest entry first leaves a singular matrix's zero pivots to the end, where no
    derivative needs a division by them.
    """
    steps = []
    while x.shape[-1] > 1:
        row_order, rows_swap = _largest_first(ops.amax(ops.abs(x), -1, keepdim=True))
        x = reordered(x, row_order)
        column_order, columns_swap = _largest_first(transposed(_cut(x, -2, 1)[0]))
        pivot, row, column, rest = _blocks(_columns_reordered(x, column_order), 1)
        is_odd = ops.ne(rows_swap, columns_swap)
        # A slice may be a view, which would keep each step's whole matrix.
        copies = [ops.mul(part, 1) for part in (pivot, row, column)]
        steps.append(_Step(row_order, column_order, is_odd, *copies))
        x = ops.sub(rest, ops.matmul(_multipliers(column, pivot), row))
    return steps[::-1], x


def _determinant_before(step: _Step, after: Tensor) -> Tensor:
    product = ops.mul(step.pivot, after)
    if step.row.shape[-1] == 1:
        # Under a pivot of 0, the step left out this term, whose second derivative is not 0.
        left_out = ops.mul(ops.where(ops.eq(step.pivot, 0), step.column, 0.0), step.row)
        product = ops.sub(product, left_out)
    return ops.where(step.is_odd, ops.neg(product), product)


def determinant(x: Tensor) -> Tensor:
    steps, found = _completely_pivoted(x)
    for step in steps:
        found = _determinant_before(step, found)
    # Adding 0 turns -0 into 0, and gives a tensor of its own.
    return ops.add(ops.reshape(found, tuple(x.shape)[:-2]), 0)


def cofactors(x: Tensor) -> Tensor:
    """The gradient of `determinant`, by the chain rule through each of its steps."""
    steps, minor = _completely_pivoted(x)
    found = ops.ones_like(minor)
    for step in steps:
        by_column = ops.matmul(found, transposed(step.row))
        by_row = ops.matmul(transposed(step.column), found)
        multipliers = transposed(_multipliers(step.column, step.pivot))
        by_pivot = ops.add(minor, ops.matmul(multipliers, by_column))
        found = _joined(by_pivot, ops.neg(by_row), ops.neg(by_column), ops.mul(found, step.pivot))
        found = reordered(_columns_reordered(found, step.column_order), step.row_order)
        found = ops.where(step.is_odd, ops.neg(found), found)
        minor = _determinant_before(step, minor)
    return found
