"""Exponentials that are normalised along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.dtypes import DType
from tensorcompat.core.kernel import Kernel, composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.operands import as_float
from tensorcompat.ops.reductions import count_along, numpy_axes, reduce
from tensorcompat.ops.result_types import float_like_input, like_input, reduction

__all__ = ["log_softmax", "logsumexp", "softmax"]


def _along(kernel: Kernel, x: Tensor, dim: int, dtype: DType | None) -> Tensor:
    """Runs a kernel that gets a float tensor with at least one axis, and `dim` from 0 up."""
    if dtype is not None:
        x = ops.astype(x, dtype)
    checks.floats(input=x)
    dim = checks.axis(dim, len(x.shape))
    if len(x.shape) == 0:
        return ops.reshape(kernel(ops.reshape(x, (1,)), dim=0), ())
    return kernel(x, dim=dim)


def _below_peak(x: Tensor, dim: int) -> Tensor:
    """`x` less its largest value, whose exponentials cannot overflow."""
    if x.shape[dim] == 0:
        return x
    return ops.sub(x, ops.amax(ops.stop_gradient(x), dim, keepdim=True))


def numpy_log_softmax(x: Array, dim: int, dtype: Any = None) -> Array:
    axis, x = numpy_axes(x, dim), x.astype(np.result_type(x.dtype, np.float64))
    shifted = x - np.max(x, axis, keepdims=True, initial=-np.inf)
    return np.asarray(shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True)))


@op(lambda x, dim, dtype=None: np.exp(numpy_log_softmax(x, dim)), result=like_input, aliases="none")
def softmax(x: Tensor, /, dim: int, dtype: DType | None = None) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `dim`. `x`, or else `dtype`, must be a float.

    >>> tc.softmax(tc.asarray([5.0, 5.0, -np.inf]), dim=0)
    array([0.5, 0.5, 0. ], dtype=float32)
    """
    return _along(_softmax, x, dim, dtype)


@composite
def _softmax(x: Tensor, *, dim: int) -> Tensor:
    weights = ops.exp(_below_peak(x, dim))
    return ops.div(weights, ops.sum(weights, dim, keepdim=True))


@op(numpy_log_softmax, result=like_input, aliases="none")
def log_softmax(x: Tensor, /, dim: int, dtype: DType | None = None) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that underflows.

    >>> tc.log_softmax(tc.asarray([0.0, -200.0]), dim=0)
    array([   0., -200.], dtype=float32)
    """
    return _along(_log_softmax, x, dim, dtype)


@composite
def _log_softmax(x: Tensor, *, dim: int) -> Tensor:
    shifted = _below_peak(x, dim)
    return ops.sub(shifted, ops.log(ops.sum(ops.exp(shifted), dim, keepdim=True)))


def _logsumexp_reference(x: Array, dim: Any, keepdim: bool = False) -> Any:
    axes = numpy_axes(x, dim)
    return np.logaddexp.reduce(1.0 * x, axes, keepdims=keepdim, initial=-np.inf)


def _logsumexp_type(x: TensorType, dim: Any, keepdim: bool) -> TensorType:
    return reduction(float_like_input(x), dim, keepdim)


@op(_logsumexp_reference, result=_logsumexp_type, aliases="none")
def logsumexp(x: Tensor, /, dim: int | Sequence[int], keepdim: bool = False) -> Tensor:
    """`log(sum(exp(x)))` over the axes `dim`, without overflow. Integers become float32.

    >>> tc.logsumexp(tc.asarray([1000.0, -np.inf]), dim=0)
    array(1000., dtype=float32)
    """
    return reduce(_logsumexp, as_float(x), dim, keepdim)


@composite
def _logsumexp(x: Tensor, *, dims: Shape) -> Tensor:
    if count_along(x, dims) == 0:
        return ops.sub(ops.sum(x, dims, keepdim=True), math.inf)
    peak = ops.amax(ops.stop_gradient(x), dims, keepdim=True)
    shift = ops.where(ops.isinf(peak), 0.0, peak)
    return ops.add(ops.log(ops.sum(ops.exp(ops.sub(x, shift)), dims, keepdim=True)), shift)
