"""Losses that grow with the difference between a prediction and its target."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Function, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.losses import Reduction, checked_reduction, moderated, numpy_reduced, reduced
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.ops.result_types import broadcast_shape, widest_dtype

__all__ = ["huber_loss", "l1_loss", "mse_loss", "smooth_l1_loss"]


def _distance_reference(power: int) -> Any:
    def reference(
        x: Array, target: Array, reduction: Reduction = "mean", weight: Any = None
    ) -> Any:
        losses = np.abs(1.0 * x - target) ** power * (1 if weight is None else weight)
        return numpy_reduced(losses, reduction, weight)

    return reference


def _distance(
    kernel: Function,
    x: Tensor,
    target: Tensor,
    reduction: Reduction,
    weight: Tensor | None,
    *,
    by_count: bool = False,
) -> Tensor:
    """Runs a kernel that gets two float tensors of one shape and dtype.

    A weighted mean divides by the sum of the weights, unless it is `by_count`.
    """
    checks.tensor(target, "target")
    first, second, *_ = checks.tensors(input=x, target=target, weight=weight)
    if not dtypes.is_float(dtype := dtypes.promote(first, second)):
        raise ArgumentError(
            f"input or target must have a floating-point dtype; got {first} and {second}"
        )
    reduction = checked_reduction(reduction)
    checks.shape_of(weight, "weight", tuple(x.shape))
    x, target = cast(x, dtype), cast(target, dtype)
    if tuple(x.shape) != tuple(target.shape):
        shape = checks.broadcast(x.shape, target.shape)
        x, target = ops.broadcast_to(x, shape), ops.broadcast_to(target, shape)
    if weight is None:
        return kernel(x, target, reduction=reduction)
    weight = cast(weight, dtypes.promote(dtype, dtype_of(weight)))
    if reduction == "mean" and not by_count:
        weight = moderated(weight)
    losses = cast(kernel(x, target, reduction="none"), dtype_of(weight))
    return reduced(ops.mul(losses, weight), reduction, None if by_count else weight)


def _distance_type(
    x: TensorType,
    target: TensorType,
    reduction: Reduction,
    weight: TensorType | None = None,
    **_: Any,
) -> TensorType:
    shape = broadcast_shape(x.shape, target.shape) if reduction == "none" else ()
    return TensorType(widest_dtype(x, target, weight), shape)


@op(_distance_reference(2), result=_distance_type, aliases="none")
def mse_loss(
    x: Tensor, /, target: Tensor, reduction: Reduction = "mean", weight: Tensor | None = None
) -> Tensor:
    """The squared differences, reduced by "mean", "sum" or "none". `x` and `target` broadcast.

    `weight` has the shape of `x`. With it, the mean divides by its sum.

    >>> tc.mse_loss(tc.asarray([1.0, 3.0]), tc.asarray([1.0, 1.0]))
    array(2., dtype=float32)
    """
    return _distance(_mse_loss, x, target, reduction, weight)


@composite
def _mse_loss(x: Tensor, target: Tensor, *, reduction: Reduction) -> Tensor:
    return reduced(ops.square(ops.sub(x, target)), reduction)


@op(_distance_reference(1), result=_distance_type, aliases="none")
def l1_loss(
    x: Tensor, /, target: Tensor, reduction: Reduction = "mean", weight: Tensor | None = None
) -> Tensor:
    """The absolute differences, reduced by "mean", "sum" or "none". `x` and `target` broadcast.

    `weight` has the shape of `x`. With it, the mean divides by its sum.

    >>> tc.l1_loss(tc.asarray([1.0, 3.0]), tc.asarray([1.0, 1.0]))
    array(1., dtype=float32)
    """
    return _distance(_l1_loss, x, target, reduction, weight)


@composite
def _l1_loss(x: Tensor, target: Tensor, *, reduction: Reduction) -> Tensor:
    return reduced(ops.abs(ops.sub(x, target)), reduction)


def _huber_reference(
    x: Array, target: Array, reduction: Reduction = "mean", delta: float = 1.0, weight: Any = None
) -> Any:
    gap = np.abs(1.0 * x - target)
    losses = np.where(gap < delta, gap**2 / 2, delta * (gap - delta / 2))
    return numpy_reduced(np.asarray(losses * (1 if weight is None else weight)), reduction)


def _smooth_l1_reference(
    x: Array, target: Array, reduction: Reduction = "mean", beta: float = 1.0
) -> Any:
    gap = np.abs(1.0 * x - target)
    return numpy_reduced(np.where(gap < beta, gap**2 / 2 / (beta or 1), gap - beta / 2), reduction)


def _threshold(value: Any, name: str) -> float:
    if (checked := checks.number(value, name, minimum=0)) == math.inf:
        raise ArgumentError(f"{name} must be finite; got inf")
    return float(checked)


@op(_smooth_l1_reference, result=_distance_type, aliases="none")
def smooth_l1_loss(
    x: Tensor, /, target: Tensor, reduction: Reduction = "mean", beta: float = 1.0
) -> Tensor:
    """`d**2 / (2 * beta)` for a distance `d` below `beta`, and otherwise `d - beta / 2`.

    `x` and `target` broadcast, and the losses are reduced by "mean", "sum" or "none".

    >>> tc.smooth_l1_loss(tc.asarray([0.5, 3.0]), tc.zeros(2), "none")
    array([0.125, 2.5  ], dtype=float32)
    """
    beta = _threshold(beta, "beta")
    kernel = functools.partial(_smooth_l1_loss, beta=beta) if beta else _l1_loss
    return _distance(kernel, x, target, reduction, None)


@composite
def _smooth_l1_loss(x: Tensor, target: Tensor, *, reduction: Reduction, beta: float) -> Tensor:
    """`beta` is positive."""
    is_near, near, gap = _split_at(beta, ops.sub(x, target))
    curved = ops.mul(ops.mul(near, 0.5), ops.div(near, beta))
    return reduced(ops.where(is_near, curved, ops.sub(gap, beta / 2)), reduction)


def _split_at(threshold: float, error: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where `error` is smaller than `threshold`; `error` there and else 0; and its size."""
    gap = ops.abs(error)
    is_near = ops.lt(gap, threshold)
    return is_near, ops.where(is_near, error, 0.0), gap


@op(_huber_reference, result=_distance_type, aliases="none")
def huber_loss(
    x: Tensor,
    /,
    target: Tensor,
    reduction: Reduction = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """`d**2 / 2` for a distance `d` below `delta`, and otherwise `delta * (d - delta / 2)`.

    `x` and `target` broadcast. `weight` has the shape of `x`, and the mean divides by the count
    also with it.

    >>> tc.huber_loss(tc.asarray([1.0, 3.0]), tc.zeros(2), "none", delta=2.0)
    array([0.5, 4. ], dtype=float32)
    """
    if (delta := _threshold(delta, "delta")) == 0:
        raise ArgumentError("delta must be positive; got 0")
    kernel = functools.partial(_huber_loss, delta=delta)
    return _distance(kernel, x, target, reduction, weight, by_count=True)


@composite
def _huber_loss(x: Tensor, target: Tensor, *, reduction: Reduction, delta: float) -> Tensor:
    is_near, near, gap = _split_at(delta, ops.sub(x, target))
    straight = ops.mul(ops.sub(gap, delta / 2), delta)
    return reduced(ops.where(is_near, ops.mul(ops.mul(near, 0.5), near), straight), reduction)
