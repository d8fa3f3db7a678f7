"""Inverses, determinants and linear systems, of the square matrices on the last two axes."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite, composite_with
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops import elimination
from tensorcompat.ops.bounds import refused_where
from tensorcompat.ops.elimination import transposed
from tensorcompat.ops.operands import dtype_of, refuse_bool
from tensorcompat.ops.result_types import broadcast_shape, like_input

__all__ = ["cholesky", "det", "inv", "matrix_power", "slogdet", "solve", "solve_triangular"]

# For native kernels too, so that every backend words the errors alike.
SINGULAR = "each matrix must be invertible; got one that is singular"
NOT_POSITIVE_DEFINITE = "each matrix must be positive definite; got one that is not"


def _require_square(x: Tensor) -> None:
    if len(x.shape) < 2 or x.shape[-1] != x.shape[-2]:
        raise ArgumentError(f"input must have shape (..., n, n); got {tuple(x.shape)}")


def _check_matrices(x: Tensor) -> None:
    checks.floats(input=x)
    _require_square(x)


def _is_empty(x: Tensor) -> bool:
    return any(size == 0 for size in x.shape)


def _identities(like: Tensor) -> Tensor:
    identity = ops.eye(like.shape[-1], dtype=dtype_of(like), like=like)
    return ops.broadcast_to(identity, tuple(like.shape))


def _diagonals(x: Tensor) -> Tensor:
    return ops.diagonal(x, 0, -2, -1)


def _nan_where_x_has_one(solution: Array, x: Array) -> Array:
    """For references. OpenBLAS can lose a NaN that is a pivot."""
    return np.where(np.isnan(x).any((-2, -1), keepdims=True), np.nan, solution)


def _power_reference(x: Array, n: int) -> Array:
    power = np.linalg.matrix_power(x, n)
    return _nan_where_x_has_one(power, x) if n < 0 else power


@op(lambda x: _nan_where_x_has_one(np.linalg.inv(x), x), result=like_input, aliases="none")
def inv(x: Tensor, /) -> Tensor:
    """The inverse of each matrix. A singular one, which leaves a pivot of exactly 0, is refused.

    To multiply by an inverse, `solve` is more accurate.

    >>> tc.inv(tc.asarray([[1.0, 2.0], [2.0, 2.0]]))
    array([[-1. ,  1. ],
           [ 1. , -0.5]], dtype=float32)
    """
    _check_matrices(x)
    return ops.mul(x, 1) if _is_empty(x) else _inv(x)


def _inv_vjp(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return ops.neg(ops.matmul(transposed(out), ops.matmul(g, transposed(out))))


@composite_with(_inv_vjp)
def _inv(x: Tensor) -> Tensor:
    return _solve(x, _identities(x))


@op(_power_reference, result=like_input, aliases="none")
def matrix_power(x: Tensor, /, n: int) -> Tensor:
    """Each matrix to the power of the integer `n`. A negative one is a power of the inverse.

    >>> tc.matrix_power(tc.asarray([[1, 1], [1, 0]]), 5)
    array([[8, 5],
           [5, 3]])
    """
    refuse_bool(checks.tensor(x))
    _require_square(x)
    n = checks.integer(n, "n")
    if n in (0, 1):
        return ops.mul(x if n else _identities(x), 1)
    squares = [x if n > 0 else ops.inv(x)]
    while 2 ** len(squares) <= abs(n):
        squares.append(ops.matmul(squares[-1], squares[-1]))
    return functools.reduce(ops.matmul, [x for bit, x in enumerate(squares) if abs(n) >> bit & 1])


def _det_reference(x: Array) -> Array:
    # NumPy takes the exponential of a sum of logarithms, which loses digits far from 1.
    _, exponents = np.frexp(np.abs(x).max((-2, -1), initial=0, keepdims=True))
    scaled = np.linalg.det(np.ldexp(x, -exponents))
    return np.asarray(np.ldexp(scaled, exponents[..., 0, 0] * x.shape[-1]))


def _det_type(x: TensorType) -> TensorType:
    return x.with_shape(x.shape[:-2])


@op(_det_reference, result=_det_type, aliases="none")
def det(x: Tensor, /) -> Tensor:
    """The determinant of each matrix. Its first two derivatives hold at singular matrices too.

    >>> singular = tc.asarray([[1.0, 2.0], [2.0, 4.0]])
    >>> tc.det(singular)
    array(0., dtype=float32)
    >>> tc.grad(tc.det)(singular)
    array([[ 4., -2.],
           [-2.,  1.]], dtype=float32)
    """
    _check_matrices(x)
    return ops.add(ops.sum(x, (-2, -1)), 1) if _is_empty(x) else _det(x)


@composite_with(lambda g, out, x: ops.mul(ops.reshape(g, (*g.shape, 1, 1)), _cofactors(x)))
def _det(x: Tensor) -> Tensor:
    return elimination.determinant(x)


@composite
def _cofactors(x: Tensor) -> Tensor:
    return elimination.cofactors(x)


class SignedLogarithm(NamedTuple):
    """A determinant is `sign * exp(logabsdet)`."""

    sign: Tensor
    logabsdet: Tensor


def _slogdet_reference(x: Array) -> tuple[Array, Array]:
    sign, logarithm = np.linalg.slogdet(x)
    return np.where(np.isnan(x).any((-2, -1)), 0.0, sign), logarithm


@op(_slogdet_reference, result=lambda x: [_det_type(x)] * 2, aliases="none")
def slogdet(x: Tensor, /) -> SignedLogarithm:
    """The sign of each determinant, and the logarithm of its size, which does not overflow.

    A singular matrix gives 0 and -inf, and one with a NaN gives 0 and NaN.

    >>> tc.slogdet(tc.asarray([[0.0, 2.0], [0.5, 3.0]]))
    SignedLogarithm(sign=array(-1., dtype=float32), logabsdet=array(0., dtype=float32))
    """
    _check_matrices(x)
    if _is_empty(x):
        zeros = ops.sum(x, (-2, -1))
        return SignedLogarithm(ops.add(zeros, 1), zeros)
    return SignedLogarithm(*_slogdet(x))


@composite
def _slogdet(x: Tensor) -> tuple[Tensor, Tensor]:
    factors, _, is_odd = elimination.lu(x)
    pivots = _diagonals(factors)
    sign = ops.prod(ops.sign(pivots), -1)
    sign = ops.where(ops.reshape(is_odd, tuple(sign.shape)), ops.sub(0, sign), sign)
    return sign, ops.sum(ops.log(ops.abs(pivots)), -1)


def _holds_vectors(matrices: Shape, other: Shape) -> bool:
    """PyTorch's rule for the right-hand side of `solve`."""
    is_one_short = len(other) == len(matrices) - 1
    return len(other) == 1 or (is_one_short and tuple(other) == tuple(matrices)[:-1])


def _solve_reference(x: Array, B: Array, *, left: bool = True) -> Array:
    if not left:
        return _solve_matrices(x.swapaxes(-1, -2), B.swapaxes(-1, -2)).swapaxes(-1, -2)
    if B.ndim == 1 or B.shape == x.shape[:-1]:
        return _solve_matrices(x, B[..., None])[..., 0]
    return _solve_matrices(x, B)


def _solve_matrices(x: Array, b: Array) -> Array:
    """For references. NumPy has a rule of its own for vectors, which equal ranks avoid."""
    return _nan_where_x_has_one(np.linalg.solve(x, np.array(b, ndmin=x.ndim)), x)


def _solution_type(x: TensorType, B: TensorType, **_: Any) -> TensorType:
    return x.with_shape((*broadcast_shape(x.shape[:-2], B.shape[:-2]), *B.shape[-2:]))


def _solve_type(x: TensorType, B: TensorType, **_: Any) -> TensorType:
    return x.with_shape(x.shape[:-1]) if _holds_vectors(x.shape, B.shape) else _solution_type(x, B)


def _check_system(x: Tensor, b: Tensor) -> None:
    checks.tensor(b, "B")
    checks.floats(input=x, B=b)
    _require_square(x)


def _as_left_system(x: Tensor, b: Tensor, left: bool) -> tuple[Tensor, Tensor]:
    """Those of `x @ solution = b`, where `b` has all the leading axes."""
    if len(b.shape) < 2 or b.shape[-2 if left else -1] != x.shape[-1]:
        wanted = f"{x.shape[-1]}, k" if left else f"k, {x.shape[-1]}"
        raise ArgumentError(f"B must have shape (..., {wanted}); got {tuple(b.shape)}")
    shape = (*checks.broadcast(tuple(x.shape)[:-2], tuple(b.shape)[:-2]), *tuple(b.shape)[-2:])
    b = ops.broadcast_to(b, shape)
    return (x, b) if left else (transposed(x), transposed(b))


@op(_solve_reference, result=_solve_type, structure_follows_sizes=True, aliases="none")
def solve(x: Tensor, /, B: Tensor, *, left: bool = True) -> Tensor:
    """The solution `X` of `x @ X = B`, or without `left` of `X @ x = B`. Leading axes broadcast.

    `B` holds vectors if it has one axis, or the shape `x.shape[:-1]`. A singular `x` is refused.

    >>> tc.solve(tc.asarray([[0.0, 2.0], [1.0, 1.0]]), tc.asarray([4.0, 3.0]))
    array([1., 2.], dtype=float32)
    """
    _check_system(x, B)
    left, holds_vectors = checks.flag(left, "left"), _holds_vectors(x.shape, B.shape)
    if holds_vectors and not (left and B.shape[-1] == x.shape[-1]):
        raise ArgumentError(
            f"vectors in B need left=True and {x.shape[-1]} entries; "
            f"got left={left} and shape {tuple(B.shape)}"
        )
    a, b = _as_left_system(x, ops.unsqueeze(B, -1) if holds_vectors else B, left)
    out = ops.matmul(a, b) if _is_empty(b) else _solve(a, b)
    return ops.squeeze(out, -1) if holds_vectors else out if left else transposed(out)


@composite_with(
    lambda g, out, a, b: ops.neg(ops.matmul(_solve(transposed(a), g), transposed(out))),
    lambda g, out, a, b: _solve(transposed(a), g),
)
def _solve(a: Tensor, b: Tensor) -> Tensor:
    factors, order, _ = elimination.lu(a)
    factors = refused_where(ops.eq(_diagonals(factors), 0), factors, SINGULAR)
    halfway = _solve_triangular(factors, elimination.reordered(b, order), upper=False, unit=True)
    return _solve_triangular(factors, halfway, upper=True, unit=False)


def _solve_triangular_reference(
    x: Array, B: Array, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Array:
    if not left:
        x, B, upper = x.swapaxes(-1, -2), B.swapaxes(-1, -2), not upper
    n = x.shape[-1]
    out = np.zeros(np.broadcast_shapes((*x.shape[:-1], 1), B.shape)) + B
    for row in range(n)[:: -1 if upper else 1]:
        for known in range(row + 1, n) if upper else range(row):
            out[..., row, :] -= x[..., row, known, None] * out[..., known, :]
        out[..., row, :] /= 1 if unitriangular else x[..., row, row, None]
    return np.asarray(out if left else out.swapaxes(-1, -2))


@op(_solve_triangular_reference, result=_solution_type, aliases="none")
def solve_triangular(
    x: Tensor, /, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve` for matrices `B`, which reads only the upper or the lower triangle of `x`.

    `unitriangular` takes the diagonal for ones. A 0 on the diagonal gives infinities or NaN.

    >>> tc.solve_triangular(tc.asarray([[2.0, 9.0], [1.0, 1.0]]), tc.eye(2), upper=False)
    array([[ 0.5,  0. ],
           [-0.5,  1. ]], dtype=float32)
    """
    _check_system(x, B)
    upper, left = checks.flag(upper, "upper"), checks.flag(left, "left")
    unit = checks.flag(unitriangular, "unitriangular")
    a, b = _as_left_system(x, B, left)
    if _is_empty(b):
        out = ops.matmul(a, b)
    else:
        out = _solve_triangular(a, b, upper=upper == left, unit=unit)
    return out if left else transposed(out)


def _by_right_side(g: Tensor, out: Tensor, a: Tensor, b: Tensor, upper: bool, unit: bool) -> Tensor:
    return _solve_triangular(transposed(a), g, upper=not upper, unit=unit)


def _by_triangle(g: Tensor, out: Tensor, a: Tensor, b: Tensor, upper: bool, unit: bool) -> Tensor:
    whole = ops.neg(ops.matmul(_by_right_side(g, out, a, b, upper, unit), transposed(out)))
    return ops.triu(whole, int(unit)) if upper else ops.tril(whole, -int(unit))


@composite_with(_by_triangle, _by_right_side)
def _solve_triangular(a: Tensor, b: Tensor, *, upper: bool, unit: bool) -> Tensor:
    out = elimination.substituted(a, b, upper=upper, unit=unit)
    return ops.mul(b, 1) if out is b else out


def _cholesky_reference(x: Array, *, upper: bool = False) -> Array:
    factor = np.linalg.cholesky(x.swapaxes(-1, -2) if upper else x)
    return factor.swapaxes(-1, -2) if upper else factor


@op(_cholesky_reference, result=like_input, aliases="none")
def cholesky(x: Tensor, /, *, upper: bool = False) -> Tensor:
    """The lower triangle `L` for which `L @ L.T` is the symmetric `x`, or with `upper`, `L.T`.

    It reads only that triangle of `x`, and its gradient is symmetric. A matrix that is not
    positive definite is refused.

    >>> tc.cholesky(tc.asarray([[4.0, 2.0], [2.0, 10.0]]))
    array([[2., 0.],
           [1., 3.]], dtype=float32)
    """
    _check_matrices(x)
    upper = checks.flag(upper, "upper")
    if _is_empty(x):
        return ops.mul(x, 1)
    return transposed(_cholesky(transposed(x))) if upper else _cholesky(x)


def _cholesky_vjp(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    factor = transposed(out)
    lower = ops.tril(ops.matmul(factor, g))
    gradient = ops.mul(ops.add(lower, transposed(ops.tril(lower, -1))), 0.5)
    for _ in range(2):
        gradient = transposed(_solve_triangular(factor, gradient, upper=True, unit=False))
    return gradient


@composite_with(_cholesky_vjp)
def _cholesky(x: Tensor) -> Tensor:
    # A backend may differentiate these steps. Zeros share their gradient between the triangles.
    finite = ops.where(ops.lt(ops.abs(x), math.inf), x, 0.0)
    zeros = ops.mul(ops.sub(finite, ops.stop_gradient(finite)), 0.5)
    shared = ops.add(ops.stop_gradient(x), ops.add(zeros, transposed(zeros)))
    factor = elimination.cholesky_factor(shared)
    failed = ops.logical_not(ops.gt(_diagonals(factor), 0))
    return refused_where(failed, factor, NOT_POSITIVE_DEFINITE)
