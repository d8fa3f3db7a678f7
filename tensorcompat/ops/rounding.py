"""Rounding and bounds."""

from __future__ import annotations

import numpy as np

from tensorcompat import checks, dtypes, ops
from tensorcompat.backend import Array, Function, Tensor
from tensorcompat.dispatch import op
from tensorcompat.errors import ArgumentError
from tensorcompat.kernel import composite, composite_with, primitive
from tensorcompat.ops.operands import (
    Operand,
    as_tensors,
    dtype_of,
    is_tensor,
    promoted,
    refuse_bool,
)

__all__ = ["ceil", "clamp", "floor", "maximum", "minimum"]


def _is_whole(x: Tensor) -> bool:
    dtype = checks.tensor(x)
    refuse_bool(dtype)
    return not dtypes.is_float(dtype)


@op(lambda x: np.floor(x) if x.dtype.kind == "f" else x)
def floor(x: Tensor, /) -> Tensor:
    """Rounds down. The gradient is 0.

    >>> tc.floor(tc.asarray([1.5, -1.5]))
    array([ 1., -2.], dtype=float32)
    """
    return x if _is_whole(x) else _floor(x)


_floor = primitive("floor", rounds=False)


@op(lambda x: np.ceil(x) if x.dtype.kind == "f" else x)
def ceil(x: Tensor, /) -> Tensor:
    """Rounds up. The gradient is 0.

    >>> tc.ceil(tc.asarray([1.5, -1.5]))
    array([ 2., -1.], dtype=float32)
    """
    return x if _is_whole(x) else _ceil(x)


@composite
def _ceil(x: Tensor) -> Tensor:
    return ops.neg(_floor(ops.neg(x)))


@op(lambda x, other: np.maximum(x, other))
def maximum(x: Operand, /, other: Operand) -> Tensor:
    """The larger of the two, or NaN if either is. At a tie each gets half of the gradient.

    >>> tc.maximum(tc.asarray([1, 4]), tc.asarray([3, 2]))
    array([3, 4])
    """
    operands, _ = promoted(input=x, other=other)
    return _maximum(*as_tensors(*operands))


@op(lambda x, other: np.minimum(x, other))
def minimum(x: Operand, /, other: Operand) -> Tensor:
    """The smaller of the two, or NaN if either is. At a tie each gets half of the gradient.

    >>> tc.minimum(tc.asarray([1, 4]), tc.asarray([3, 2]))
    array([1, 2])
    """
    operands, _ = promoted(input=x, other=other)
    return _minimum(*as_tensors(*operands))


def _share(g: Tensor, a: Tensor, b: Tensor, loses: Tensor) -> Tensor:
    return ops.where(loses, 0.0, ops.where(ops.eq(a, b), ops.mul(g, 0.5), g))


def _replaced(x: Tensor, other: Operand, loses: Function) -> Tensor:
    """`x`, but `other` where `loses(x, other)` holds or `other` is NaN."""
    if not is_tensor(other):
        return ops.where(loses(x, other), other, x) if other == other else ops.add(x, other)
    return ops.where(ops.logical_or(loses(x, other), ops.isnan(other)), other, x)


def _winner(a: Tensor, b: Tensor, loses: Function) -> Tensor:
    winner = _replaced(a, b, loses)
    if not dtypes.is_float(dtype_of(a)):
        return winner
    # The mean makes a framework's own backward pass split the gradient too.
    return ops.where(ops.eq(a, b), ops.add(ops.mul(a, 0.5), ops.mul(b, 0.5)), winner)


@composite_with(
    lambda g, out, a, b: _share(g, a, b, ops.lt(a, b)),
    lambda g, out, a, b: _share(g, a, b, ops.lt(b, a)),
)
def _maximum(a: Tensor, b: Tensor) -> Tensor:
    return _winner(a, b, ops.lt)


@composite_with(
    lambda g, out, a, b: _share(g, a, b, ops.gt(a, b)),
    lambda g, out, a, b: _share(g, a, b, ops.gt(b, a)),
)
def _minimum(a: Tensor, b: Tensor) -> Tensor:
    return _winner(a, b, ops.gt)


def _clamp_reference(x: Array, min: Operand = None, max: Operand = None) -> Array:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@op(_clamp_reference)
def clamp(x: Tensor, /, min: Operand = None, max: Operand = None) -> Tensor:
    """`x` held between bounds, which are numbers or tensors. If they cross, `max` wins.

    An element that lies on a bound keeps its gradient.

    >>> tc.clamp(tc.asarray([-2, 1, 5]), 0, 3)
    array([0, 1, 3])
    """
    checks.tensor(x)
    bounds = {name: bound for name, bound in (("min", min), ("max", max)) if bound is not None}
    if not bounds:
        raise ArgumentError("min or max must be given; got neither")
    operands, dtype = promoted(input=x, **bounds)
    refuse_bool(dtype)
    if any(is_tensor(bound) for bound in operands[1:]):
        operands = as_tensors(*operands)
    low, high = None if min is None else operands[1], None if max is None else operands[-1]
    return _clamp(operands[0], low, high)


@composite
def _clamp(x: Tensor, low: Operand, high: Operand) -> Tensor:
    """Each bound may be None. If there are two, both are numbers or both are tensors."""
    if is_tensor(low) and is_tensor(high):
        # As in PyTorch, a lower bound that equals the upper one gets no gradient.
        low = ops.where(ops.lt(low, high), low, ops.stop_gradient(low))
    x = x if low is None else _replaced(x, low, ops.lt)
    return x if high is None else _replaced(x, high, ops.gt)
