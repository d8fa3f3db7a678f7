"""Builtins that keep a tensor's values, and bound the gradient that passes back through it.

They are no ops, since an op's gradient is linear in the cotangent. Each is a kernel with a rule,
so that no pass takes it for the identity.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensorcompat import ops
from tensorcompat.autodiff.custom.hooks import grad_hook
from tensorcompat.core import checks
from tensorcompat.core.backend import Shape, Tensor
from tensorcompat.core.kernel import composite_with


def clip_gradient(x: Tensor, low: Tensor, high: Tensor, /) -> Tensor:
    """`x`, whose gradient is held between bounds of its own shape. They get no gradient."""
    checks.floats(input=x, low=low, high=high)
    checks.shape_of(low, "low", tuple(x.shape))
    checks.shape_of(high, "high", tuple(x.shape))
    return _clip_gradient(x, ops.stop_gradient(low), ops.stop_gradient(high))


def _clipped(g: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return ops.where(ops.gt(g, high), high, ops.where(ops.lt(g, low), low, g))


@composite_with(lambda g, out, x, low, high: _clipped(g, low, high), None, None)
def _clip_gradient(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return grad_hook(x, lambda g: _clipped(g, low, high))[0]


def normalize_gradient(x: Tensor, norm: float, dims: Sequence[int], /) -> Tensor:
    """`x`, whose gradient is scaled to this Euclidean norm over `dims`, unless it is 0."""
    checks.floats(input=x)
    norm, dims = checks.number(norm, "norm"), checks.axes(dims, len(x.shape), "dims")
    return _normalize_gradient(x, norm=norm, dims=dims)


def _normalized(g: Tensor, norm: float, dims: Shape) -> Tensor:
    size = ops.vector_norm(g, 2, dims, True) if dims else ops.abs(g)
    return ops.mul(ops.div(g, ops.where(ops.eq(size, 0), 1.0, size)), norm)


@composite_with(lambda g, out, x, norm, dims: _normalized(g, norm, dims))
def _normalize_gradient(x: Tensor, *, norm: float, dims: Shape) -> Tensor:
    return grad_hook(x, lambda g: _normalized(g, norm, dims))[0]
