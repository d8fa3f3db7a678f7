"""Losses over classes, and the reductions that all losses share."""

from __future__ import annotations

import math
from typing import Any, Literal, TypeAlias

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.bounds import require_integers
from tensorcompat.ops.movement import resized
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.ops.softmax import numpy_log_softmax

__all__ = ["cross_entropy", "nll_loss"]

Reduction: TypeAlias = Literal["none", "mean", "sum"]

_LARGEST_TOTAL_WEIGHT = 2.0**16


def checked_reduction(reduction: Reduction) -> Reduction:
    return checks.choice(reduction, "reduction", ("none", "mean", "sum"))


def reduced(losses: Tensor, reduction: Reduction, weights: Tensor | None = None) -> Tensor:
    """The mean divides by the sum of `weights`, or without them by the count."""
    if reduction == "none":
        return losses
    if reduction == "sum":
        return ops.sum(losses)
    return ops.mean(losses) if weights is None else ops.div(ops.sum(losses), ops.sum(weights))


def moderated(weight: Tensor) -> Tensor:
    """Weights that give the same mean, scaled down so that a loss times one does not overflow."""
    sizes = ops.abs(ops.stop_gradient(weight))
    shares = ops.where(ops.lt(sizes, math.inf), ops.div(sizes, _LARGEST_TOTAL_WEIGHT), 0.0)
    return ops.div(weight, ops.clamp(ops.sum(shares), min=1.0))


def numpy_reduced(losses: Array, reduction: Reduction, weights: Array | None = None) -> Any:
    if reduction == "none":
        return losses
    total = np.float64(losses.size if weights is None else np.sum(weights))
    return np.sum(losses) if reduction == "sum" else np.sum(losses) / total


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
        return numpy_reduced(losses, reduction, None if classes else np.zeros(1))
    picked, spread, weights = (np.zeros(target.shape) for _ in range(3))
    for place in np.ndindex(*target.shape):
        if (label := target[place]) != ignore_index:
            picked[place] = (1 - label_smoothing) * surprises[place][label]
            spread[place] = share * surprises[place].sum()
            weights[place] = weight[label]
    loss = numpy_reduced(picked, reduction, weights)
    return loss + numpy_reduced(spread, reduction, weights) if label_smoothing else loss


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
    axis = _checked_class_axis(x, target, weight)
    ignore_index = checks.integer(ignore_index, "ignore_index")
    reduction = checked_reduction(reduction)
    smoothing = float(checks.number(label_smoothing, "label_smoothing", minimum=0))
    if smoothing > 1:
        raise ArgumentError(f"label_smoothing must be at most 1; got {smoothing}")
    if not dtypes.is_float(dtype_of(target)):
        target, weight = _classes_and_weights(x, target, weight, reduction)
        return _cross_entropy(
            x, target, weight, ignore_index=ignore_index, reduction=reduction, smoothing=smoothing
        )
    checks.shape_of(target, "a target of probabilities", tuple(x.shape))
    if ignore_index >= 0:
        raise ArgumentError(f"probabilities have no class to ignore; got {ignore_index}")
    if x.shape[axis] == 0:
        checks.allocatable(resized(x.shape, axis), x)
    x = cast(x, dtypes.promote(dtype_of(x), dtype_of(target)))
    return _soft_cross_entropy(x, target, weight, reduction=reduction, smoothing=smoothing)


def _class_axis(x: Tensor) -> int:
    return min(len(x.shape) - 1, 1)


def _checked_class_axis(x: Tensor, target: Tensor, weight: Tensor | None) -> int:
    checks.floats(input=x, weight=weight)
    checks.tensor(target, "target")
    checks.tensors(input=x, target=target)
    if len(x.shape) == 0:
        raise ArgumentError("input must have an axis of classes; got shape ()")
    checks.shape_of(weight, "weight", (x.shape[_class_axis(x)],))
    return _class_axis(x)


def _classes_and_weights(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: Reduction
) -> tuple[Tensor, Tensor | None]:
    """Checks a target of classes, and gives it and the weights as the kernels take them."""
    require_integers(target, "a target of classes")
    checks.shape_of(target, "a target of classes", resized(x.shape, _class_axis(x)))
    if weight is not None and reduction == "mean":
        weight = moderated(weight)
    return cast(target, "int64"), weight


def _along_classes(weight: Tensor, x: Tensor) -> Tensor:
    return ops.reshape(weight, (weight.shape[0], *[1] * (len(x.shape) - 2)))


def _class_weighted(values: Tensor, weight: Tensor | None) -> Tensor:
    return values if weight is None else ops.mul(values, _along_classes(weight, values))


def _at_labels(
    logs: Tensor, target: Tensor, weight: Tensor | None, counted: Tensor
) -> tuple[Tensor, Tensor]:
    """Each label's weighted entry of `logs`, and its weight, which is 0 unless it is `counted`."""
    axis = _class_axis(logs)
    labels = ops.unsqueeze(ops.where(counted, target, 0), axis)

    def picked(values: Tensor) -> Tensor:
        return ops.reshape(ops.gather(values, axis, labels), tuple(target.shape))

    if weight is None:
        return picked(logs), cast(counted, dtype_of(logs))
    # The gradient of a plain lookup would keep a running sum for each class.
    repeated = ops.broadcast_to(_along_classes(weight, logs), tuple(logs.shape))
    weights = ops.where(counted, picked(repeated), 0.0)
    return ops.mul(picked(logs), weights), weights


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
    picked, weights = _at_labels(logs, target, weight, counted)

    def loss_of(terms: Tensor) -> Tensor:
        return reduced(ops.where(counted, ops.neg(terms), 0.0), reduction, weights)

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
    loss = reduced(ops.neg(ops.sum(terms, axis)), reduction)
    # As in PyTorch, the mean over no classes is NaN.
    return ops.mul(loss, math.nan) if classes == 0 and reduction == "mean" else loss


def _nll_reference(
    x: Array,
    target: Array,
    weight: Array | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Any:
    rows = np.moveaxis(x, min(x.ndim - 1, 1), -1)
    losses, weights = np.zeros(target.shape), np.zeros(target.shape)
    for place in np.ndindex(*target.shape):
        if (label := target[place]) != ignore_index:
            weights[place] = 1 if weight is None else weight[label]
            losses[place] = -rows[place][label] * weights[place]
    return numpy_reduced(losses, reduction, weights)


@op(_nll_reference, result=_cross_entropy_type, aliases="none")
def nll_loss(
    x: Tensor,
    /,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Tensor:
    """Minus the log probabilities `x`, of shape (classes,) or (batch, classes, ...), at `target`.

    The mean divides by the `weight` of all the classes in `target` that are not `ignore_index`.

    >>> tc.nll_loss(tc.asarray([[-1.0, -2.0], [-3.0, -4.0]]), tc.asarray([1, 1]))
    array(3., dtype=float32)
    """
    _checked_class_axis(x, target, weight)
    ignore_index = checks.integer(ignore_index, "ignore_index")
    reduction = checked_reduction(reduction)
    target, weight = _classes_and_weights(x, target, weight, reduction)
    return _nll_loss(x, target, weight, ignore_index=ignore_index, reduction=reduction)


@composite
def _nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, *, ignore_index: int, reduction: Reduction
) -> Tensor:
    """`target` is int64, and the kernel has to check its bounds."""
    counted = ops.ne(target, ignore_index)
    picked, weights = _at_labels(x, target, weight, counted)
    return reduced(ops.where(counted, ops.neg(picked), 0.0), reduction, weights)
