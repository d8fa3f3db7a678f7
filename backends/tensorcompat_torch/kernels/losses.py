"""Loss functions."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import functional

from tensorcompat.extend import Function, Tensor, checked_index, derivative_order
from tensorcompat_torch.fused import needs_guard, twice_differentiable
from tensorcompat_torch.kernels.reductions import log_softmax_drifts, softmax_drifts
from tensorcompat_torch.kernels.running_sums import needs_gradient
from tensorcompat_torch.kernels.tables import (
    FLOATS,
    KERNELS,
    has_room,
    has_values,
    is_like,
    shortcut,
)

KERNELS.update(mse_loss=functional.mse_loss, l1_loss=functional.l1_loss)
KERNELS.update(smooth_l1_loss=functional.smooth_l1_loss, huber_loss=functional.huber_loss)


@KERNELS.register("cross_entropy")
def _cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    *,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Any:
    axis = min(x.ndim - 1, 1)
    # torch has no gradient for the weight.
    if needs_gradient(weight) or x.numel() == 0 or softmax_drifts(x, axis):
        return NotImplemented
    # Without smoothing, all but one of the terms that the gradient sums are 0.
    if smoothing and log_softmax_drifts(x, axis):
        return NotImplemented
    options = {"reduction": reduction, "label_smoothing": smoothing}
    return _over_classes(functional.cross_entropy, x, target, weight, ignore_index, **options)


@KERNELS.register("nll_loss")
def _nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, *, ignore_index: int, reduction: str
) -> Any:
    # torch has no gradient for the weight.
    if needs_gradient(weight) or x.numel() == 0:
        return NotImplemented
    # Quirk: with more axes, the backward pass raises unless the input is contiguous.
    x = x.contiguous() if x.ndim > 2 else x
    return _over_classes(functional.nll_loss, x, target, weight, ignore_index, reduction=reduction)


def _over_classes(
    native: Function,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    **options: Any,
) -> Any:
    # Quirk: with more axes, a third reverse pass raises unless its cotangent is contiguous.
    if x.ndim > 2 and derivative_order() > 1:
        return NotImplemented
    # Only the eager CPU kernel reports a bad class as an error that leaves the device usable.
    if not (x.is_cpu and has_values(x)):
        is_ignored = target == ignore_index
        labels = checked_index(target.masked_fill(is_ignored, 0), x.shape[min(x.ndim - 1, 1)])
        target = target.where(is_ignored, labels)
    try:
        return native(x, target, weight, ignore_index=ignore_index, **options)
    except IndexError:
        # The decomposition words the error as every backend does.
        return NotImplemented


@KERNELS.register("soft_cross_entropy")
def _soft_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, *, reduction: str, smoothing: float
) -> Any:
    if x.numel() == 0 or log_softmax_drifts(x, min(x.ndim - 1, 1)):
        return NotImplemented
    target = target.double() if x.dtype == torch.float64 else target
    return functional.cross_entropy(
        x, target, weight, reduction=reduction, label_smoothing=smoothing
    )


@KERNELS.register("binary_cross_entropy_with_logits")
def _binary_cross_entropy_with_logits(
    x: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None, *, reduction: str
) -> Any:
    # Quirk: terms cancel, which shows under a large weight, and in the second derivative.
    if weight is not None or derivative_order() > 0:
        return NotImplemented
    # It has no gradient for pos_weight, and that of the logits cancels under a large one.
    if pos_weight is not None and needs_gradient(x, pos_weight):
        return NotImplemented
    return functional.binary_cross_entropy_with_logits(
        x, target, reduction=reduction, pos_weight=pos_weight
    )


@KERNELS.register("binary_cross_entropy")
def _binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, *, reduction: str
) -> Any:
    # It has no gradient for the weight. Quirk: that of the target is infinite where x is 0 or 1.
    if needs_gradient(target, weight) or derivative_order() > 1:
        return NotImplemented
    # The gradient's least divisor of 1e-12 is 0 in float16.
    if x.dtype == torch.float16 and needs_gradient(x):
        return NotImplemented
    # Only the CPU kernel reports a bad probability as an error that leaves the device usable.
    if not x.is_cpu or x.numel() == 0 or x.dtype != target.dtype:
        return NotImplemented
    try:
        loss = functional.binary_cross_entropy(x, target, weight, reduction=reduction)
    except RuntimeError:
        return NotImplemented
    # Near 0 and 1, its second derivative is not that of its first.
    if needs_guard(loss):
        native, params = functional.binary_cross_entropy, {"reduction": reduction}
        operands = x, target, weight
        (loss,) = twice_differentiable("binary_cross_entropy", native, [loss], operands, params)
    return loss


@KERNELS.register("kl_div")
def _kl_div(x: Tensor, target: Tensor, *, reduction: str, log_target: bool) -> Any:
    # Quirk: the gradient of a target of 0 is NaN.
    if needs_gradient(target) and not log_target:
        return NotImplemented
    return torch.kl_div(x, target, _REDUCTIONS[reduction], log_target=log_target)


# The numbers by which torch's kernels know them.
_REDUCTIONS = {"none": 0, "mean": 1, "sum": 2}


def _is_reduction(name: Any) -> bool:
    """torch also takes an old name for the mean."""
    return type(name) is str and name in _REDUCTIONS


def _distance_shortcut(native: Function) -> Function:
    def distance(x: Tensor, target: Any, reduction: Any = "mean", weight: Any = None) -> Any:
        is_plain = weight is None and _is_reduction(reduction) and has_room(x)
        if is_plain and is_like(x, target) and x.shape == target.shape:
            return native(x, target, _REDUCTIONS[reduction])
        return NotImplemented

    return distance


for _name in ("mse_loss", "l1_loss"):
    shortcut(_name, FLOATS)(_distance_shortcut(getattr(torch._C._nn, _name)))


@shortcut("cross_entropy", FLOATS)
def _cross_entropy_shortcut(
    x: Tensor,
    target: Any,
    weight: Any = None,
    ignore_index: Any = -100,
    reduction: Any = "mean",
    label_smoothing: Any = 0.0,
) -> Any:
    if not (has_room(x) and x.is_cpu and x.ndim == 2 and isinstance(target, torch.Tensor)):
        return NotImplemented
    if not (target.dtype is torch.int64 and target.is_cpu and target.shape == x.shape[:1]):
        return NotImplemented
    is_plain = weight is None and type(ignore_index) is int and _is_reduction(reduction)
    if not is_plain or type(label_smoothing) is not float or label_smoothing:
        return NotImplemented
    return _cross_entropy(
        x, target, None, ignore_index=ignore_index, reduction=reduction, smoothing=0.0
    )
