"""Measures of spread and of size."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.dtypes import DType
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.ops.reductions import Dims, count_along, numpy_axes, reduce, refuse_empty
from tensorcompat.ops.result_types import reduction

__all__ = ["std", "var", "vector_norm"]

# From this order up, a norm is the largest magnitude to the last digit of float64.
_AS_GOOD_AS_INFINITE = 2.0**64


def _var_reference(
    x: Array, dim: Any = None, correction: float | None = 1, keepdim: bool = False
) -> Any:
    axes = numpy_axes(x, dim)
    count = np.sum(np.ones(x.shape), axes, keepdims=keepdim)
    freedom = np.maximum(count - (1 if correction is None else correction), 0) * (count > 0)
    squares = np.sum((x - np.mean(x, axes, keepdims=True)) ** 2, axes, keepdims=keepdim)
    return squares / freedom


def _checked_correction(correction: float | None) -> float:
    checked = 1 if correction is None else checks.number(correction, "correction")
    if isinstance(checked, bool) or not -math.inf < checked < math.inf:
        raise ArgumentError(f"correction must be a finite number; got {checked}")
    return float(checked)


def _freedom(x: Tensor, dims: Shape, correction: float) -> float:
    count = count_along(x, dims)
    return max(count - correction, 0) if count else 0


def _deviations(x: Tensor, dims: Shape) -> Tensor:
    """The second pass removes the rounding error of the first mean, so equal values give 0."""
    rough = ops.sub(x, ops.mean(ops.stop_gradient(x), dims, keepdim=True))
    return ops.sub(rough, ops.mean(rough, dims, keepdim=True))


def _sum_of_squares(x: Tensor, dims: Shape) -> Tensor:
    return ops.sum(ops.mul(x, x), dims, keepdim=True)


@op(_var_reference, result=reduction, aliases="none")
def var(
    x: Tensor, /, dim: Dims = None, *, correction: float | None = 1, keepdim: bool = False
) -> Tensor:
    """The sum of squared deviations over the axes `dim`, divided by their count less `correction`.

    >>> tc.var(tc.asarray([1.0, 2.0, 3.0]))
    array(1., dtype=float32)
    """
    checks.floats(input=x)
    return reduce(_var, x, dim, keepdim, correction=_checked_correction(correction))


@composite
def _var(x: Tensor, *, dims: Shape, correction: float) -> Tensor:
    return ops.div(_sum_of_squares(_deviations(x, dims), dims), _freedom(x, dims, correction))


@op(
    lambda x, dim=None, **options: np.sqrt(_var_reference(x, dim, **options)),
    result=reduction,
    aliases="none",
)
def std(
    x: Tensor, /, dim: Dims = None, *, correction: float | None = 1, keepdim: bool = False
) -> Tensor:
    """The square root of `var`. Where it is 0, so is its gradient.

    >>> tc.std(tc.asarray([0.0, 4.0]), correction=0)
    array(2., dtype=float32)
    """
    checks.floats(input=x)
    return reduce(_std, x, dim, keepdim, correction=_checked_correction(correction))


@composite
def _std(x: Tensor, *, dims: Shape, correction: float) -> Tensor:
    return ops.div(_length(_deviations(x, dims), dims), math.sqrt(_freedom(x, dims, correction)))


def _length(x: Tensor, dims: Shape) -> Tensor:
    """The Euclidean norm, whose gradient at 0 is 0."""
    squares = _sum_of_squares(x, dims)
    vanishes = ops.eq(squares, 0)
    return ops.where(vanishes, 0.0, ops.sqrt(ops.where(vanishes, 1.0, squares)))


def _vector_norm_reference(
    x: Array, ord: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    axes, sizes = numpy_axes(x, dim), np.abs(x)
    if math.isinf(ord):
        return (np.max if ord > 0 else np.min)(sizes, axes, keepdims=keepdim)
    if ord == 0:
        return 1.0 * np.sum(sizes != 0, axes, keepdims=keepdim)
    return np.power(np.sum(np.power(sizes, float(ord)), axes, keepdims=keepdim), 1 / ord)


@op(_vector_norm_reference, result=reduction, aliases="none")
def vector_norm(
    x: Tensor,
    /,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over the axes `dim`, or over all.

    `ord=0` counts the values that are not 0, and an infinite `ord` picks the largest or smallest
    magnitude. The gradient is 0 for a value or a norm that is 0. `dtype` may only widen `x`.

    >>> tc.vector_norm(tc.asarray([3.0, -4.0]))
    array(5., dtype=float32)
    """
    own_dtype = checks.floats(input=x)
    if dtype is not None:
        if dtypes.promote(own_dtype, name := dtypes.parse(dtype)) != name:
            raise ArgumentError(f"dtype must hold every value of {own_dtype}; got {name}")
        x = ops.astype(x, name)
    order = float(checks.number(ord, "ord", minimum=-math.inf))
    if order < 0 or order == math.inf:
        refuse_empty(x, dim)
    return reduce(_vector_norm, x, dim, keepdim, order=order)


@composite
def _vector_norm(x: Tensor, *, dims: Shape, order: float) -> Tensor:
    if order == 2:
        return _length(x, dims)
    if order == 0:
        return ops.sum(cast(ops.ne(x, 0), dtype_of(x)), dims, keepdim=True)
    sizes = ops.abs(x)
    if order == 1 or count_along(x, dims) == 0:
        return ops.sum(sizes, dims, keepdim=True)
    extreme = ops.amax if order > 0 else ops.amin
    if abs(order) >= _AS_GOOD_AS_INFINITE:
        return extreme(sizes, dims, keepdim=True)
    # Relative to the value that counts most, no power overflows. If that is 0 or infinite, then
    # so is the norm.
    scale = extreme(ops.stop_gradient(sizes), dims, keepdim=True)
    settled = ops.logical_or(ops.eq(scale, 0), ops.isinf(scale))
    silent = ops.logical_or(settled, ops.eq(sizes, 0 if order > 0 else math.inf))
    ratios = ops.div(ops.where(silent, 1.0, sizes), ops.where(silent, 1.0, scale))
    total = ops.sum(ops.where(silent, 0.0, ops.pow(ratios, order)), dims, keepdim=True)
    return ops.mul(ops.pow(ops.where(settled, 1.0, total), 1 / order), scale)
