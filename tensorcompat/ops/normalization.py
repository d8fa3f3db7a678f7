"""Normalisations."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorcompat import checks, ops
from tensorcompat.backend import Array, Shape, Tensor
from tensorcompat.dispatch import op
from tensorcompat.errors import ArgumentError
from tensorcompat.kernel import composite

__all__ = ["layer_norm"]


def _standardized(x: Tensor, dims: Shape, eps: float) -> Tensor:
    """Centres first: the mean of squares less the squared mean would cancel."""
    centred = ops.sub(x, ops.mean(x, dims, keepdim=True))
    variance = ops.mean(ops.mul(centred, centred), dims, keepdim=True)
    return ops.mul(centred, ops.rsqrt(ops.add(variance, eps)))


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is not None:
        x = ops.mul(x, weight)
    return x if bias is None else ops.add(x, bias)


def _layer_norm_reference(
    x: Array,
    normalized_shape: int | Sequence[int],
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Array:
    axes = tuple(range(-np.size(normalized_shape), 0))
    out = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)
    return np.asarray(out * (1 if weight is None else weight) + (0 if bias is None else bias))


@op(_layer_norm_reference)
def layer_norm(
    x: Tensor,
    /,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Gives the last axes, of `normalized_shape`, mean 0 and variance 1, then scales and shifts.

    >>> tc.layer_norm(tc.asarray([0.0, 2.0]), (2,), weight=tc.asarray([3.0, 3.0]), eps=0.0)
    array([-3.,  3.], dtype=float32)
    """
    checks.floats(input=x, weight=weight, bias=bias)
    tail = checks.integers(normalized_shape, "normalized_shape", minimum=0)
    if not tail or tuple(x.shape)[-len(tail) :] != tail:
        raise ArgumentError(
            f"normalized_shape must be one or more last axes of {tuple(x.shape)}; got {tail}"
        )
    checks.shape_of(weight, "weight", tail)
    checks.shape_of(bias, "bias", tail)
    return _layer_norm(x, weight, bias, tail=tail, eps=float(checks.number(eps, "eps", minimum=0)))


@composite
def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, tail: Shape, eps: float
) -> Tensor:
    return _affine(_standardized(x, tuple(range(-len(tail), 0)), eps), weight, bias)
