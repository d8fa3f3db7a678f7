"""Connectionist temporal classification."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.nn import functional

from tensorcompat.extend import KERNELS as CORE, Tensor, derivative_order
from tensorcompat_torch.fused import needs_guard, twice_differentiable
from tensorcompat_torch.kernels.running_sums import needs_gradient
from tensorcompat_torch.kernels.tables import KERNELS, may_branch_on

# Its exponential is below the smallest float32.
_NEGLIGIBLE = -110.0
# Up to here, the digits that float64 has beyond float32 make up for the shift.
_LARGEST_MAGNITUDE = 1e6


def _native(x: Tensor, labels: Tensor, durations: Tensor, lengths: Tensor, *, blank: int) -> Tensor:
    """Quirk: the gradient has an extra term `exp(x)`, which only a `log_softmax` would cancel.

    Lowering a frame changes all paths alike, so it is lowered until that term vanishes.
    """
    shifts = x.detach().amax(2).double() - _NEGLIGIBLE
    lowered = x.double() - shifts.unsqueeze(2)
    losses = functional.ctc_loss(lowered, labels, durations, lengths, blank, "none", True)
    is_heard = torch.arange(len(x), device=x.device).unsqueeze(1) < durations
    # After the shift, a loss of 0 stands for an infinite one, unless there are no frames or labels.
    is_impossible = (losses == 0) & (durations + lengths > 0)
    return (losses - (shifts * is_heard).sum(0)).masked_fill(is_impossible, math.inf).to(x.dtype)


def _suits(x: Tensor, labels: Tensor, lengths: Tensor, blank: int) -> bool:
    if not (may_branch_on(x) and x.numel() and labels.numel()) or derivative_order() > 1:
        return False
    # Quirk: the gradient is NaN where x is -inf, and wrong where a label is the blank.
    return bool(x.abs().max() < _LARGEST_MAGNITUDE and (labels != blank).sum() == lengths.sum())


@KERNELS.register("ctc_loss")
def _ctc_loss(x: Tensor, labels: Tensor, durations: Tensor, lengths: Tensor, *, blank: int) -> Any:
    operands, params = (x, labels, durations, lengths), {"blank": blank}
    if x.device.type == "mps":  # It has no float64.
        return NotImplemented
    if not _suits(x, labels, lengths, blank):
        return CORE["ctc_loss"].decompose((x.double(), *operands[1:]), params).to(x.dtype)
    if x.dtype == torch.float64:
        # No digits are left to spend on a shift.
        if needs_gradient(x):
            return NotImplemented
        return functional.ctc_loss(*operands, blank, "none")
    losses = _native(*operands, **params)
    if needs_guard(losses):
        (losses,) = twice_differentiable("ctc_loss", _native, [losses], operands, params)
    return losses
