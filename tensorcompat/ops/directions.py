"""Scaling vectors to unit length, and comparing their directions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.ops.reductions import Dims, numpy_axes, reduced_axes, refuse_empty
from tensorcompat.ops.result_types import broadcast_shape, like_input, reduction, widest_dtype
from tensorcompat.ops.surrogates import zeros_with_gradient

__all__ = ["cosine_similarity", "normalize"]


def _normalize_reference(x: Array, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Any:
    axes, sizes = numpy_axes(x, dim), np.abs(x)
    if math.isinf(p):
        norm = (np.max if p > 0 else np.min)(sizes, axes, keepdims=True)
    elif p == 0:
        norm = np.sum(sizes != 0, axes, keepdims=True)
    else:
        norm = np.sum(sizes ** float(p), axes, keepdims=True) ** (1 / p)
    return x / np.maximum(norm, eps)


@op(_normalize_reference, result=like_input, aliases="none")
def normalize(x: Tensor, /, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """`x` divided by its `p`-norm over the axes `dim`, or by `eps` where that is larger.

    >>> tc.normalize(tc.asarray([[3.0, 4.0]]))
    array([[0.6, 0.8]], dtype=float32)
    """
    checks.floats(input=x)
    order = float(checks.number(p, "p", minimum=-math.inf))
    if order < 0 or order == math.inf:
        refuse_empty(x, dim)
    dims, eps = reduced_axes(dim, len(x.shape)), float(checks.number(eps, "eps", minimum=0))
    if any(size == 0 for size in x.shape):
        return ops.mul(x, 1)  # A tensor of its own.
    return _normalize(x, dims=dims, order=order, eps=eps)


@composite
def _normalize(x: Tensor, *, dims: Shape, order: float, eps: float) -> Tensor:
    if dtype_of(x) == "float16":  # It holds neither `eps` nor the squares.
        return cast(_normalize(cast(x, "float32"), dims=dims, order=order, eps=eps), "float16")
    norm = _length(x, dims) if order == 2 else ops.vector_norm(x, order, dims, keepdim=True)
    return ops.div(x, ops.clamp(norm, eps))


def _length(x: Tensor, dims: Shape) -> Tensor:
    """The Euclidean norm. A vector whose squares would overflow or vanish is scaled first."""
    rough = ops.vector_norm(ops.stop_gradient(x), 2, dims, keepdim=True)
    limit = 2.0 ** (300 if dtype_of(x) == "float64" else 40)
    factor = ops.masked_fill(ops.ones_like(rough), ops.gt(rough, limit), limit**-2)
    factor = ops.masked_fill(factor, ops.lt(rough, 1 / limit), limit**2)
    norm = ops.vector_norm(ops.mul(x, factor), 2, dims, keepdim=True)
    return ops.mul(norm, ops.reciprocal(factor))


def _cosine_reference(x: Array, x2: Array, dim: int = 1, eps: float = 1e-8, **_: Any) -> Any:
    one, other = (_normalize_reference(v, 2, dim, eps) for v in np.broadcast_arrays(1.0 * x, x2))
    return np.sum(one * other, numpy_axes(one, dim))


def _cosine_type(x: TensorType, x2: TensorType, dim: int, **_: Any) -> TensorType:
    both = TensorType(widest_dtype(x, x2), broadcast_shape(x.shape, x2.shape))
    return reduction(both, dim, False)


@op(_cosine_reference, result=_cosine_type, aliases="none")
def cosine_similarity(
    x: Tensor, /, x2: Tensor, dim: int = 1, eps: float = 1e-8, *, torch_gradient: bool = False
) -> Tensor:
    """The dot product along `dim` of `x` and `x2`, after broadcasting and `normalize`.

    With `torch_gradient`, a norm below `eps` still passes a gradient, as in PyTorch.

    >>> tc.cosine_similarity(tc.asarray([[2.0, 0.0]]), tc.asarray([[3.0, 4.0]]))
    array([0.6], dtype=float32)
    """
    checks.tensor(x2, "x2")
    if not dtypes.is_float(dtype := dtypes.promote(*checks.tensors(x1=x, x2=x2))):
        raise ArgumentError(f"x1 or x2 must have a floating-point dtype; got {dtype}")
    checks.allocatable(shape := checks.broadcast(x.shape, x2.shape), x, dtype)
    one, other = (ops.broadcast_to(cast(v, dtype), shape or (1,)) for v in (x, x2))
    return _cosine_similarity(
        one,
        other,
        dim=checks.axis(dim, len(shape)),
        eps=float(checks.number(eps, "eps", minimum=0)),
        torch_gradient=checks.flag(torch_gradient, "torch_gradient"),
    )


@composite
def _cosine_similarity(
    x: Tensor, other: Tensor, *, dim: int, eps: float, torch_gradient: bool
) -> Tensor:
    def direction(v: Tensor) -> Tensor:
        v = cast(v, "float32") if dtype_of(v) == "float16" else v
        if not torch_gradient:
            return ops.normalize(v, 2, dim, eps)
        norm = _length(v, (dim,))
        raised = ops.clamp(ops.stop_gradient(norm), eps)
        return ops.div(v, ops.add(raised, zeros_with_gradient(norm)))

    return cast(ops.sum(ops.mul(direction(x), direction(other)), dim), dtype_of(x))
