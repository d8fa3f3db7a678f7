"""Reductions, statistics and softmax."""

from __future__ import annotations

import math
from typing import Any

import torch

from tensorcompat.extend import Function, Shape, Tensor, derivative_order, ops
from tensorcompat_torch.kernels.running_sums import (
    COTANGENT_SUMS,
    SINGLE_SUM,
    SUM_OF_POWERS,
    VECTOR_OF_SUMS,
    needs_gradient,
)
from tensorcompat_torch.kernels.split_sums import axis_by_axis, is_scattered
from tensorcompat_torch.kernels.tables import DTYPES, FLOATS, KERNELS, shortcut


def _own_dtype(x: Tensor) -> Any:
    """Keeps int32 from widening, and leaves the dtype of floats to autocast."""
    return None if x.is_floating_point() else x.dtype


def _centred(x: Tensor, dims: Shape) -> Tensor:
    """Quirk: the gradient of a variance subtracts a rounded mean, which shows if that is large."""
    return x - x.detach().mean(dims, keepdim=True) if needs_gradient(x) else x


def softmax_drifts(x: Tensor, dim: int) -> bool:
    """Quirk: softmax keeps a running sum."""
    return (VECTOR_OF_SUMS if dim in (-1, x.ndim - 1) else SINGLE_SUM).is_passed(x, x.shape[dim])


def log_softmax_drifts(x: Tensor, dim: int) -> bool:
    """Quirk: its gradient sums the cotangents, and equal ones, as of a mean, drift sooner."""
    if needs_gradient(x) and COTANGENT_SUMS.is_passed(x, x.shape[dim], in_gradient=True):
        return True
    return softmax_drifts(x, dim)


KERNELS.update(
    amax=lambda x, dims: x.amax(dims, keepdim=True),
    amin=lambda x, dims: x.amin(dims, keepdim=True),
    any=lambda x, dims: x.any(dims, keepdim=True),
    all=lambda x, dims: x.all(dims, keepdim=True),
    cumsum=lambda x, dim: x.cumsum(dim, dtype=_own_dtype(x)),
    softmax=lambda x, dim: NotImplemented if softmax_drifts(x, dim) else x.softmax(dim),
    log_softmax=lambda x, dim: NotImplemented if log_softmax_drifts(x, dim) else x.log_softmax(dim),
)


@KERNELS.register("sum")
def _sum(x: Tensor, *, dims: Shape) -> Tensor:
    if is_scattered(x, dims):
        return axis_by_axis(torch.sum, x, dims)
    return x.sum(dims, keepdim=True, dtype=_own_dtype(x))


@KERNELS.register("mean")
def _mean(x: Tensor, *, dims: Shape) -> Tensor:
    if is_scattered(x, dims):
        return axis_by_axis(torch.mean, x, dims)
    return x.mean(dims, keepdim=True)


@KERNELS.register("logsumexp")
def _logsumexp(x: Tensor, *, dims: Shape) -> Any:
    # Quirk: the gradient subtracts the rounded result, which shows if that is large.
    return NotImplemented if needs_gradient(x) or is_scattered(x, dims) else x.logsumexp(dims, True)


def _variance_drifts(x: Tensor, dims: Shape) -> bool:
    """Quirk: its running moments are in float64, which is too little for float64 itself."""
    is_double = x.dtype == torch.float64
    return is_double and SINGLE_SUM.is_passed(x, math.prod(x.shape[dim] for dim in dims))


@KERNELS.register("var")
def _var(x: Tensor, *, dims: Shape, correction: float) -> Any:
    if _variance_drifts(x, dims):
        return NotImplemented
    return _centred(x, dims).var(dims, correction=correction, keepdim=True)


@KERNELS.register("std")
def _std(x: Tensor, *, dims: Shape, correction: float) -> Any:
    # Quirk: where the result is 0, its second derivative is NaN.
    if derivative_order() > 0 or _variance_drifts(x, dims):
        return NotImplemented
    return _centred(x, dims).std(dims, correction=correction, keepdim=True)


@KERNELS.register("vector_norm")
def _vector_norm(x: Tensor, *, dims: Shape, order: float) -> Any:
    # Quirk: the powers are not scaled, so high ones overflow on ordinary values.
    if 2 < abs(order) < math.inf:
        if x.element_size() >= 4:
            return NotImplemented
        return ops.vector_norm(x.float(), order, dims, keepdim=True).to(x.dtype)
    if order not in (0, math.inf, -math.inf):
        vectorised = order == 2 and dims == (x.ndim - 1,) and x.is_contiguous()
        limit = VECTOR_OF_SUMS if vectorised else SINGLE_SUM if order in (1, 2) else SUM_OF_POWERS
        terms = math.prod([x.shape[dim] for dim in dims])
        # Quirk: it keeps a running sum, and zeros make its second derivative NaN.
        if derivative_order() > 0 or limit.is_passed(x, terms):
            return NotImplemented
    return torch.linalg.vector_norm(x, order, dims, keepdim=True)


@KERNELS.register("prod")
def _prod(x: Tensor, *, dims: Shape) -> Any:
    # Quirk: the gradient divides the product, which may have underflowed, by each factor. The
    # decomposition loops over sizes, so it cannot be exported with free ones.
    if needs_gradient(x) and not any(isinstance(size, torch.SymInt) for size in x.shape):
        return NotImplemented
    if len(dims) == 1:
        return x.prod(dims[0], keepdim=True, dtype=_own_dtype(x))
    return x.prod(dtype=_own_dtype(x)).reshape((1,) * x.ndim)


def _is_plain(x: Tensor, dim: Any, keepdim: Any) -> bool:
    """Whether torch checks this call as we do. An empty input may have a result too large."""
    return (dim is None or type(dim) is int) and type(keepdim) is bool and x.numel() != 0


def _with_dtype(method: Function) -> Function:
    def reduction(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        is_one_stretch = dim is not None or torch.compiler.is_compiling() or x.is_contiguous()
        if dtype is None and _is_plain(x, dim, keepdim) and is_one_stretch:
            return method(x, dim, keepdim)
        return NotImplemented

    return reduction


def _without_dtype(method: Function) -> Function:
    def reduction(x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
        if dim is not None and _is_plain(x, dim, keepdim):
            return method(x, dim, keepdim)
        return NotImplemented

    return reduction


def _along_axis(method: Function, loses_digits: Function) -> Function:
    def normalised(x: Tensor, dim: int, dtype: Any = None) -> Any:
        if type(dim) is int and dtype is None and x.ndim > 0 and not loses_digits(x, dim):
            return method(x, dim)
        return NotImplemented

    return normalised


@shortcut("prod", FLOATS)
def _prod_shortcut(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    if dim is not None and dtype is None and _is_plain(x, dim, keepdim) and not needs_gradient(x):
        return x.prod(dim, keepdim)
    return NotImplemented


@shortcut("vector_norm", FLOATS)
def _vector_norm_shortcut(
    x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    if type(ord) not in (int, float) or ord not in (1, 2) or dim is None or dtype is not None:
        return NotImplemented
    if not (_is_plain(x, dim, keepdim) and x.ndim) or derivative_order() > 0:
        return NotImplemented
    if SINGLE_SUM.is_passed(x, x.shape[dim]):
        return NotImplemented
    return torch.linalg.vector_norm(x, ord, dim, keepdim)


@shortcut("logsumexp", FLOATS)
def _logsumexp_shortcut(x: Tensor, dim: Any, keepdim: bool = False) -> Any:
    if dim is not None and _is_plain(x, dim, keepdim) and x.ndim and not needs_gradient(x):
        return x.logsumexp(dim, keepdim)
    return NotImplemented


shortcut("sum")(_with_dtype(torch.Tensor.sum))
shortcut("mean", FLOATS)(_with_dtype(torch.Tensor.mean))
for _name in ("amax", "amin", "any", "all", "argmax", "argmin"):
    shortcut(_name, DTYPES)(_without_dtype(getattr(torch.Tensor, _name)))
shortcut("softmax", FLOATS)(_along_axis(torch.Tensor.softmax, softmax_drifts))
shortcut("log_softmax", FLOATS)(_along_axis(torch.Tensor.log_softmax, log_softmax_drifts))
