"""Loss functions."""

from __future__ import annotations

import math
from typing import Any, Literal, TypeAlias

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel, composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.bounds import require_integers
from tensorcompat.ops.movement import resized
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.ops.result_types import broadcast_shape, widest_dtype
from tensorcompat.ops.softmax import numpy_log_softmax

__all__ = ["binary_cross_entropy_with_logits", "cross_entropy", "l1_loss", "mse_loss"]

Reduction: TypeAlias = Literal["none", "mean", "sum"]

# From here up, softplus is the identity to within the rounding error of float64.
_SOFTPLUS_THRESHOLD = 40.0
_LARGEST_TOTAL_WEIGHT = 2.0**16


def _checked_reduction(reduction: Reduction) -> Reduction:
    return checks.choice(reduction, "reduction", ("none", "mean", "sum"))


def _reduced(losses: Tensor, reduction: Reduction, weights: Tensor | None = None) -> Tensor:
    """The mean divides by the sum of `weights`, or without them by the count."""
    if reduction == "none":
        return losses
    if reduction == "sum":
        return ops.sum(losses)
    return ops.mean(losses) if weights is None else ops.div(ops.sum(losses), ops.sum(weights))


def _moderated(weight: Tensor) -> Tensor:
    """Weights that give the same mean, scaled down so that a loss times one does not overflow."""
    sizes = ops.abs(ops.stop_gradient(weight))
    shares = ops.where(ops.lt(sizes, math.inf), ops.div(sizes, _LARGEST_TOTAL_WEIGHT), 0.0)
    return ops.div(weight, ops.clamp(ops.sum(shares), min=1.0))


def _numpy_reduced(losses: Array, reduction: Reduction, weights: Array | None = None) -> Any:
    if reduction == "none":
        return losses
    total = np.float64(losses.size if weights is None else np.sum(weights))
    return np.sum(losses) if reduction == "sum" else np.sum(losses) / total


def _distance_reference(power: int) -> Any:
    def reference(
        x: Array, target: Array, reduction: Reduction = "mean", weight: Any = None
    ) -> Any:
        losses = np.abs(1.0 * x - target) ** power * (1 if weight is None else weight)
        return _numpy_reduced(losses, reduction, weight)

    return reference


def _distance(
    kernel: Kernel, x: Tensor, target: Tensor, reduction: Reduction, weight: Tensor | None
) -> Tensor:
    """Runs a kernel that gets two float tensors of one shape and dtype."""
    checks.tensor(target, "target")
    first, second, *_ = checks.tensors(input=x, target=target, weight=weight)
    if not dtypes.is_float(dtype := dtypes.promote(first, second)):
        raise ArgumentError(
            f"input or target must have a floating-point dtype; got {first} and {second}"
        )
    reduction = _checked_reduction(reduction)
    checks.shape_of(weight, "weight", tuple(x.shape))
    x, target = cast(x, dtype), cast(target, dtype)
    if tuple(x.shape) != tuple(target.shape):
        shape = checks.broadcast(x.shape, target.shape)
        x, target = ops.broadcast_to(x, shape), ops.broadcast_to(target, shape)
    if weight is None:
        return kernel(x, target, reduction=reduction)
    weight = cast(weight, dtypes.promote(dtype, dtype_of(weight)))
    if reduction == "mean":
        weight = _moderated(weight)
    losses = cast(kernel(x, target, reduction="none"), dtype_of(weight))
    return _reduced(ops.mul(losses, weight), reduction, weight)


def _distance_type(
    x: TensorType, target: TensorType, reduction: Reduction, weight: TensorType | None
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
    return _reduced(ops.square(ops.sub(x, target)), reduction)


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
    return _reduced(ops.abs(ops.sub(x, target)), reduction)


def _cross_entropy_reference(
    x: Array,
    target: Array,
    weight: Array | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    axis = min(x.ndim - 1, 1)
    classes = x.shape[axis]
    weight = np.ones(classes) if weight is None else weight
    surprises = -np.moveaxis(numpy_log_softmax(x, axis), axis, -1) * weight
    share = label_smoothing / max(classes, 1)
    if target.dtype.kind == "f":
        smoothed = np.moveaxis(target, axis, -1) * (1 - label_smoothing) + share
        losses = np.sum(surprises * smoothed, -1)
        return _numpy_reduced(losses, reduction, None if classes else np.zeros(1))
    picked, spread, weights = (np.zeros(target.shape) for _ in range(3))
    for place in np.ndindex(*target.shape):
        if (label := target[place]) != ignore_index:
            picked[place] = (1 - label_smoothing) * surprises[place][label]
            spread[place] = share * surprises[place].sum()
            weights[place] = weight[label]
    loss = _numpy_reduced(picked, reduction, weights)
    return loss + _numpy_reduced(spread, reduction, weights) if label_smoothing else loss


def _cross_entropy_type(x: TensorType, reduction: Reduction, **_: Any) -> TensorType:
    return x.resized(int(x.ndim > 1)) if reduction == "none" else x.with_shape(())


@op(_cross_entropy_reference, result=_cross_entropy_type, aliases="none")
def cross_entropy(
    x: Tensor,
    /,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross entropy of logits `x`, of shape (classes,) or (batch, classes, ...).

    `target` holds either a class for each prediction, or float probabilities in the shape of `x`.
    With classes, the mean divides by the `weight` of all those that are not `ignore_index`.

    >>> tc.cross_entropy(tc.asarray([[0.0, -200.0], [0.0, 0.0]]), tc.asarray([1, -100]))
    array(200., dtype=float32)
    """
    dtype = checks.floats(input=x, weight=weight)
    target_dtype = checks.tensor(target, "target")
    checks.tensors(input=x, target=target)
    if len(x.shape) == 0:
        raise ArgumentError("input must have an axis of classes; got shape ()")
    axis = _class_axis(x)
    checks.shape_of(weight, "weight", (x.shape[axis],))
    ignore_index = checks.integer(ignore_index, "ignore_index")
    reduction = _checked_reduction(reduction)
    smoothing = float(checks.number(label_smoothing, "label_smoothing", minimum=0))
    if smoothing > 1:
        raise ArgumentError(f"label_smoothing must be at most 1; got {smoothing}")
    if not dtypes.is_float(target_dtype):
        require_integers(target, "a target of classes")
        checks.shape_of(target, "a target of classes", resized(x.shape, axis))
        target = cast(target, "int64")
        if weight is not None and reduction == "mean":
            weight = _moderated(weight)
        return _cross_entropy(
            x, target, weight, ignore_index=ignore_index, reduction=reduction, smoothing=smoothing
        )
    checks.shape_of(target, "a target of probabilities", tuple(x.shape))
    if ignore_index >= 0:
        raise ArgumentError(f"probabilities have no class to ignore; got {ignore_index}")
    if x.shape[axis] == 0:
        checks.allocatable(resized(x.shape, axis), x)
    x = cast(x, dtypes.promote(dtype, target_dtype))
    return _soft_cross_entropy(x, target, weight, reduction=reduction, smoothing=smoothing)


def _class_axis(x: Tensor) -> int:
    return min(len(x.shape) - 1, 1)


def _along_classes(weight: Tensor, x: Tensor) -> Tensor:
    return ops.reshape(weight, (weight.shape[0], *[1] * (len(x.shape) - 2)))


def _class_weighted(values: Tensor, weight: Tensor | None) -> Tensor:
    return values if weight is None else ops.mul(values, _along_classes(weight, values))


@composite
def _cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    *,
    ignore_index: int,
    reduction: Reduction,
    smoothing: float,
) -> Tensor:
    """`target` is int64, and the kernel has to check its bounds."""
    axis = _class_axis(x)
    logs = ops.log_softmax(x, axis)
    counted = ops.ne(target, ignore_index)
    labels = ops.where(counted, target, 0)

    def at_labels(values: Tensor) -> Tensor:
        chosen = ops.gather(values, axis, ops.unsqueeze(labels, axis))
        return ops.reshape(chosen, tuple(target.shape))

    picked = at_labels(logs)
    if weight is None:
        weights = cast(counted, dtype_of(x))
    else:
        # The gradient of a plain lookup would keep a running sum for each class.
        repeated = ops.broadcast_to(_along_classes(weight, x), tuple(x.shape))
        weights = ops.where(counted, at_labels(repeated), 0.0)
        picked = ops.mul(picked, weights)

    def loss_of(terms: Tensor) -> Tensor:
        return _reduced(ops.where(counted, ops.neg(terms), 0.0), reduction, weights)

    if not smoothing:
        return loss_of(picked)
    # As in PyTorch, each part has its own mean, so labels that all weigh 0 give NaN.
    spread = ops.mean(_class_weighted(logs, weight), axis)
    return ops.add(loss_of(ops.mul(picked, 1 - smoothing)), loss_of(ops.mul(spread, smoothing)))


@composite
def _soft_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, *, reduction: Reduction, smoothing: float
) -> Tensor:
    axis = _class_axis(x)
    classes = x.shape[axis]
    if smoothing and classes != 0:
        target = ops.add(ops.mul(cast(target, dtype_of(x)), 1 - smoothing), smoothing / classes)
    terms = _class_weighted(ops.mul(ops.log_softmax(x, axis), target), weight)
    loss = _reduced(ops.neg(ops.sum(terms, axis)), reduction)
    # As in PyTorch, the mean over no classes is NaN.
    return ops.mul(loss, math.nan) if classes == 0 and reduction == "mean" else loss


def _binary_reference(
    x: Array,
    target: Array,
    weight: Array | None = None,
    reduction: Reduction = "mean",
    pos_weight: Array | None = None,
) -> Any:
    positive = target * np.logaddexp(0, -x) * (1 if pos_weight is None else pos_weight)
    losses = np.where(x == -np.inf, np.nan, positive + (1 - target) * np.logaddexp(0, x))
    return _numpy_reduced(np.asarray(losses * (1 if weight is None else weight)), reduction)


def _binary_cross_entropy_type(
    x: TensorType, target: TensorType, reduction: Reduction, **_: Any
) -> TensorType:
    return x.with_shape(broadcast_shape(x.shape, target.shape) if reduction == "none" else ())


@op(_binary_reference, result=_binary_cross_entropy_type, aliases="none")
def binary_cross_entropy_with_logits(
    x: Tensor,
    /,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: Reduction = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The cross entropy between `sigmoid(x)` and the probabilities `target`, of the same shape.

    `weight` scales each loss, and `pos_weight` its positive part. Both broadcast to that shape.

    >>> tc.binary_cross_entropy_with_logits(tc.asarray([-200.0]), tc.asarray([1.0]))
    array(200., dtype=float32)
    """
    checks.tensor(target, "target")
    checks.floats(input=x, target=target)
    checks.shape_of(target, "target", tuple(x.shape))
    weight, pos_weight = _scale_of(x, weight, "weight"), _scale_of(x, pos_weight, "pos_weight")
    reduction = _checked_reduction(reduction)
    return _binary_cross_entropy_with_logits(x, target, weight, pos_weight, reduction=reduction)


def _scale_of(x: Tensor, scale: Tensor | None, name: str) -> Tensor | None:
    """Checks a tensor that is to multiply `x` without changing its shape or dtype."""
    if scale is None:
        return None
    _, dtype = checks.tensors(**{"input": x, name: scale})
    if checks.broadcast(x.shape, scale.shape) != tuple(x.shape):
        raise ArgumentError(
            f"{name} must broadcast to {tuple(x.shape)}; got shape {tuple(scale.shape)}"
        )
    autocast = dtypes.is_float(dtype) and backend_for(x).mixes_precision(x)
    return scale if autocast else cast(scale, dtype_of(x))


@composite
def _binary_cross_entropy_with_logits(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    pos_weight: Tensor | None,
    *,
    reduction: Reduction,
) -> Tensor:
    surprise = ops.softplus(ops.neg(x), threshold=_SOFTPLUS_THRESHOLD)
    if weight is None:
        if pos_weight is not None:
            surprise = ops.mul(surprise, ops.add(ops.mul(ops.sub(pos_weight, 1), target), 1))
        return _reduced(ops.add(ops.mul(ops.sub(1, target), x), surprise), reduction)
    # That form cancels at a low logit with a low target, and a weight would magnify its error.
    positive = ops.mul(surprise, target if pos_weight is None else ops.mul(target, pos_weight))
    negative = ops.mul(ops.softplus(x, threshold=_SOFTPLUS_THRESHOLD), ops.sub(1, target))
    # As in PyTorch, a logit of -inf gives NaN.
    losses = ops.masked_fill(ops.add(positive, negative), ops.eq(x, -math.inf), math.nan)
    return _reduced(ops.mul(losses, weight), reduction)
