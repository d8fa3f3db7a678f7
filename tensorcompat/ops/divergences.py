"""Losses between two sets of probabilities."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.bounds import refused_where
from tensorcompat.ops.losses import Reduction, checked_reduction, numpy_reduced, reduced
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.ops.result_types import broadcast_shape, widest_dtype

__all__ = ["binary_cross_entropy", "binary_cross_entropy_with_logits", "kl_div"]

# From here up, softplus is the identity to within the rounding error of float64.
_SOFTPLUS_THRESHOLD = 40.0
# PyTorch's bounds on the logarithms of `binary_cross_entropy`, and on its gradient's divisor.
_LOWEST_LOG, _LEAST_DIVISOR = -100.0, 1e-12


def _binary_reference(
    x: Array,
    target: Array,
    weight: Array | None = None,
    reduction: Reduction = "mean",
    pos_weight: Array | None = None,
) -> Any:
    positive = target * np.logaddexp(0, -x) * (1 if pos_weight is None else pos_weight)
    losses = np.where(x == -np.inf, np.nan, positive + (1 - target) * np.logaddexp(0, x))
    return numpy_reduced(np.asarray(losses * (1 if weight is None else weight)), reduction)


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
    reduction = checked_reduction(reduction)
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
        return reduced(ops.add(ops.mul(ops.sub(1, target), x), surprise), reduction)
    # That form cancels at a low logit with a low target, and a weight would magnify its error.
    positive = ops.mul(surprise, target if pos_weight is None else ops.mul(target, pos_weight))
    negative = ops.mul(ops.softplus(x, threshold=_SOFTPLUS_THRESHOLD), ops.sub(1, target))
    # As in PyTorch, a logit of -inf gives NaN.
    losses = ops.masked_fill(ops.add(positive, negative), ops.eq(x, -math.inf), math.nan)
    return reduced(ops.mul(losses, weight), reduction)


def _probabilities_reference(
    x: Array, target: Array, weight: Array | None = None, reduction: Reduction = "mean"
) -> Any:
    losses = -target * np.maximum(np.log(x), -100) - (1 - target) * np.maximum(np.log1p(-x), -100)
    return numpy_reduced(np.asarray(losses * (1 if weight is None else weight)), reduction)


@op(_probabilities_reference, result=_binary_cross_entropy_type, aliases="none")
def binary_cross_entropy(
    x: Tensor, /, target: Tensor, weight: Tensor | None = None, reduction: Reduction = "mean"
) -> Tensor:
    """The cross entropy between the probabilities `x` and `target`, of the same shape.

    `weight` broadcasts to that shape. To keep them finite, logarithms are at least -100, and the
    gradient divides by `x * (1 - x)` or by 1e-12, whichever is larger.

    >>> tc.binary_cross_entropy(tc.asarray([0.0, 1.0]), tc.ones(2))
    array(50., dtype=float32)
    """
    checks.tensor(target, "target")
    checks.floats(input=x, target=target)
    checks.shape_of(target, "target", tuple(x.shape))
    weight = _scale_of(x, weight, "weight")
    return _binary_cross_entropy(x, target, weight, reduction=checked_reduction(reduction))


def _checked_probabilities(x: Tensor, name: str) -> Tensor:
    is_stray = ops.logical_not(ops.logical_and(ops.ge(x, 0), ops.le(x, 1)))
    return refused_where(is_stray, x, f"each element of {name} must be from 0 to 1")


@composite
def _binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, *, reduction: Reduction
) -> Tensor:
    """The kernel has to check that both hold probabilities."""
    dtype = dtype_of(x)
    # Half precision cannot hold the bound on the divisor.
    x = _checked_probabilities(cast(x, dtypes.promote(dtype, "float32")), "input")
    target = _checked_probabilities(target, "target")
    p = ops.stop_gradient(x)
    q = ops.sub(1, p)
    is_bounded = ops.lt(ops.mul(p, q), _LEAST_DIVISOR)
    # Zeros that carry the gradient where the divisor is bounded.
    change = ops.div(ops.sub(x, p), _LEAST_DIVISOR)
    inner = ops.where(is_bounded, 0.5, x)
    if_true = ops.add(ops.clamp(ops.log(p), _LOWEST_LOG), ops.mul(change, q))
    if_false = ops.sub(ops.clamp(ops.log1p(ops.neg(p)), _LOWEST_LOG), ops.mul(change, p))
    losses = ops.sub(
        ops.mul(ops.sub(target, 1), ops.where(is_bounded, if_false, ops.log1p(ops.neg(inner)))),
        ops.mul(target, ops.where(is_bounded, if_true, ops.log(inner))),
    )
    return cast(reduced(losses if weight is None else ops.mul(losses, weight), reduction), dtype)


def _kl_reference(
    x: Array, target: Array, reduction: str = "mean", log_target: bool = False
) -> Any:
    if log_target:
        losses = np.exp(target) * (target - x)
    else:
        losses = np.where(target == 0, 0, target * np.log(target)) - target * x
    if reduction == "none":
        return losses
    counts = {"sum": 1, "mean": np.size(losses), "batchmean": x.shape[0] if x.ndim else 1}
    return np.sum(losses) / np.float64(counts[reduction])


def _kl_type(x: TensorType, target: TensorType, reduction: str, **_: Any) -> TensorType:
    shape = broadcast_shape(x.shape, target.shape) if reduction == "none" else ()
    return TensorType(widest_dtype(x, target), shape)


@op(_kl_reference, result=_kl_type, aliases="none")
def kl_div(
    x: Tensor,
    /,
    target: Tensor,
    reduction: Literal["none", "mean", "sum", "batchmean"] = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - x)`, for log probabilities `x` and a `target` that broadcast.

    "batchmean" divides the sum by the first size of `x`, and so gives the Kullback-Leibler
    divergence. With `log_target`, `target` holds logarithms too. `0 * log(0)` is a constant 0.

    >>> tc.kl_div(tc.asarray([[-2.0, -1.0]]), tc.asarray([[1.0, 0.0]]), "batchmean")
    array(2., dtype=float32)
    """
    checks.tensor(target, "target")
    checks.tensors(input=x, target=target)
    dtype = dtypes.promote(checks.floats(input=x), checks.floats(target=target))
    checks.allocatable(checks.broadcast(x.shape, target.shape), x, dtype)
    reduction = checks.choice(reduction, "reduction", ("none", "mean", "sum", "batchmean"))
    loss = _kl_div(
        cast(x, dtype),
        cast(target, dtype),
        reduction="sum" if reduction == "batchmean" else reduction,
        log_target=checks.flag(log_target, "log_target"),
    )
    return ops.div(loss, x.shape[0]) if reduction == "batchmean" and len(x.shape) > 0 else loss


@composite
def _kl_div(x: Tensor, target: Tensor, *, reduction: Reduction, log_target: bool) -> Tensor:
    if log_target:
        return reduced(ops.mul(ops.exp(target), ops.sub(target, x)), reduction)
    logs = ops.log(ops.where(ops.eq(target, 0), 1.0, target))
    return reduced(ops.sub(ops.mul(target, logs), ops.mul(target, x)), reduction)
