"""Loss functions."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import functional

from tensorcompat.extend import Tensor, checked_index, derivative_order
from tensorcompat_torch.kernels.reductions import log_softmax_drifts, needs_gradient, softmax_drifts
from tensorcompat_torch.kernels.tables import KERNELS

KERNELS.update(mse_loss=functional.mse_loss, l1_loss=functional.l1_loss)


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
    # Quirk: with more axes, a third reverse pass raises unless its cotangent is contiguous.
    if x.ndim > 2 and derivative_order() > 2:
        return NotImplemented
    # Only the eager CPU kernel reports a bad class as an error that leaves the device usable.
    if not x.is_cpu or torch.compiler.is_compiling():
        labels = target.masked_fill(target == ignore_index, 0)
        checked_index(labels, x.shape[axis])
    try:
        return functional.cross_entropy(
            x,
            target,
            weight,
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=smoothing,
        )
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
