"""Calls of the ops on square matrices.

The tolerance grows with a matrix's condition number, so a nearly singular one would pass with any
result. Each matrix therefore has a bound on that number. No diagonal is made dominant, since that
would leave the pivoting untested. Which results an infinity reaches depends on the order of the
steps, so only the unread part of a triangular system holds any.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tensorcompat.core.backend import Array, Shape
from tensorcompat.core.dtypes import FLOATS, is_float
from tensorcompat_conformance.generate.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call
from tensorcompat_conformance.generate.values import finite


def _shape(d: Draw) -> Shape:
    # Each column takes many steps, so the long axis is left to the batch or the right side.
    n = 7 if d.one_in(16) else min(d.size(), 7)
    return (*d.shape(max_rank=3 if d.one_in(6) else 1), n, n)


def _condition_bound(d: Draw) -> int:
    # Rounding to a half would move the smallest singular values beyond a larger bound.
    return 10 if d.half else d.choice(10, 10, 30, 30, 30, 1000)


def _without_infinities(x: Array) -> Array:
    return np.where(np.isinf(x), 1, x)


def _invertible(d: Draw) -> Callable[[Array], Array]:
    """Raises the smallest singular values. A matrix within the bound keeps its zeros and ties."""
    bound, needs_a_swap = _condition_bound(d), d.one_in(4)

    def transform(x: Array) -> Array:
        if not x.size:
            return x
        kept = finite(x)
        if needs_a_swap and x.shape[-1] > 1:
            kept[..., 0, 0] *= 1e-6
        left, values, right = np.linalg.svd(kept)
        least = np.where(values[..., :1] > 0, values[..., :1] / bound, 1)
        raised = left * np.maximum(values, least)[..., None, :] @ right
        out = np.where((values < least).any(-1)[..., None, None], raised, kept)
        # In a matrix with no zeros, a NaN reaches every result.
        return np.where(np.isnan(x), x, out)

    return transform


@cases("inv slogdet", FLOATS)
def invertible(d: Draw) -> Arguments:
    shape = _shape(d)
    if d.op == "slogdet" and shape[-1] and d.one_in(8):
        # Rounding can hide that a matrix is singular, but not a column of zeros.
        columns = np.arange(shape[-1]) != d.integer(0, shape[-1] - 1)
        return call(d.tensor(shape, transform=lambda x: finite(x) * columns))
    return call(d.tensor(shape, transform=_invertible(d)))


@cases("det", FLOATS)
def det(d: Draw) -> Arguments:
    *batch, n, _ = shape = _shape(d)
    if n and d.one_in(3):
        # Near 1 in size, a singular matrix's determinant and its derivatives are well conditioned.
        rank = max(n - d.choice(1, 1, 2, 2, 3), 0)
        left, right = (d.rng.integers(-2, 3, (*batch, n, rank)) for _ in range(2))
        return call(d.given(left @ right.swapaxes(-1, -2) / 2))
    return call(d.tensor(shape, transform=_invertible(d)))


@cases("matrix_power", NUMERIC)
def matrix_power(d: Draw) -> Arguments:
    n = d.choice(2, 3, 0, 1, 5, *[-1, -2, -3] * is_float(d.dtype))
    # Where terms overflow, their order decides between an infinity and NaN.
    is_extreme = abs(n) > 3 and d.regime == "large" and is_float(d.dtype)
    transform = _invertible(d) if n < 0 else _without_infinities if n > 2 else None
    return call(d.tensor(_shape(d), regime="wide" if is_extreme else None, transform=transform), n)


def _system(d: Draw, transform: Callable[[Array], Array], left: bool) -> tuple[Leaf, Leaf]:
    *batch, n, _ = _shape(d)
    x = d.tensor((*d.broadcastable(batch), n, n), transform=transform)
    if not np.isinf(x.array).any() and d.one_in(8):
        return x, x
    shape = (*d.broadcastable(batch), *((n, d.size()) if left else (d.size(), n)))
    if d.op == "solve" and left and d.one_in(3):
        shape = d.choice((n,), x.shape[:-1])
    elif d.op == "solve" and not left and shape == x.shape[:-1]:
        shape = (1, *shape)
    return x, d.tensor(shape, transform=_without_infinities)


@cases("solve", FLOATS)
def solve(d: Draw) -> Arguments:
    options = d.options(left=d.flag())
    return call(*_system(d, _invertible(d), options.get("left", True)), **options)


@cases("solve_triangular", FLOATS)
def solve_triangular(d: Draw) -> Arguments:
    upper, options = d.flag(), d.options(left=d.flag(), unitriangular=d.flag())

    def transform(x: Array) -> Array:
        """No entry that is read is more than four times the diagonal's."""
        rows, columns = np.indices(x.shape[-2:])
        kept = finite(x)
        largest = np.abs(kept).max((-2, -1), initial=0, keepdims=True)
        if options.get("unitriangular"):
            kept, diagonal = kept / np.maximum(largest / 4, 1), x
        else:
            least = np.where(largest > 0, largest / 4, 1)
            diagonal = np.copysign(np.maximum(np.abs(kept), least), kept)
        is_read = columns > rows if upper else columns < rows
        return np.where(rows == columns, diagonal, np.where(is_read, kept, x))

    return call(*_system(d, transform, options.get("left", True)), upper=upper, **options)


@cases("cholesky", FLOATS)
def cholesky(d: Draw) -> Arguments:
    bound, options, is_symmetric = _condition_bound(d), d.options(upper=d.flag()), d.flag()

    def transform(x: Array) -> Array:
        """Adds to the diagonal as little as the bound allows."""
        if not x.size:
            return x
        symmetric = np.tril(finite(x)) + np.tril(finite(x), -1).swapaxes(-1, -2)
        values = np.linalg.eigvalsh(symmetric)
        size = np.abs(values).max(-1)
        shift = np.maximum(np.where(size > 0, 2 * size / bound, 1) - values[..., 0], 0)
        out: Array = symmetric + shift[..., None, None] * np.eye(x.shape[-1])
        if not is_symmetric:
            out = np.tril(out) + np.triu(_without_infinities(x), 1)
        return out.swapaxes(-1, -2) if options.get("upper") else out

    return call(d.tensor(_shape(d), transform=transform), **options)


def _on(d: Draw, x: Leaf) -> Arguments:
    """A call in which nothing but `x` can be wrong."""
    if d.op.startswith("solve"):
        options = {"upper": True} if d.op == "solve_triangular" else {}
        return call(x, d.given([[1], [2]]), **options)
    return call(x, -1) if d.op == "matrix_power" else call(x)


def _with_right_side(d: Draw, b: Leaf | None, **options: object) -> Arguments:
    options = {"upper": True, **options} if d.op == "solve_triangular" else options
    return call(d.given([np.eye(2)] * 3), b, **options)


invalid(
    "inv det slogdet solve solve_triangular cholesky matrix_power",
    lambda d: _on(d, d.tensor(d.choice((), (2,), (2, 3), (2, 0), (2, 2, 1)))),
    lambda d: _on(d, d.given(np.eye(2), d.choice("int64", "bool"))),
)
invalid(
    "inv solve cholesky matrix_power",
    lambda d: _on(d, d.given(d.choice([[1, 2], [2, 4]], [[0, 1], [0, 3]], np.zeros((2, 2))))),
    lambda d: _on(d, d.given([np.eye(2), [[1, 1], [1, 1]]])),
)
invalid(
    "solve solve_triangular",
    lambda d: _with_right_side(d, d.tensor(d.choice((), (3,), (3, 1), (2, 2, 1)))),
    lambda d: _with_right_side(d, d.tensor(d.choice((2,), (2, 3))), left=False),
    lambda d: _with_right_side(d, d.choice(None, d.given([[1], [2]], "int64"))),
    lambda d: _with_right_side(d, d.tensor((2, 2)), left=1),
)
invalid(
    "solve_triangular",
    lambda d: _with_right_side(d, d.tensor((2,))),
    lambda d: _with_right_side(d, d.tensor((2, 1)), upper=None),
)
invalid(
    "cholesky",
    lambda d: call(d.given(d.choice([[1, 2], [2, 1]], [[-1]], [[4, 2], [2, np.nan]]))),
    lambda d: call(d.given([[1]]), upper=1),
)
invalid("matrix_power", lambda d: call(d.tensor((2, 2)), d.choice(0.5, None)))
