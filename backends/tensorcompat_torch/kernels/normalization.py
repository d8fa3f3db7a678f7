"""Normalisations."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Shape, Tensor, derivative_order
from tensorcompat_torch.kernels.reductions import needs_gradient
from tensorcompat_torch.kernels.tables import FLOATS, KERNELS, shortcut


@shortcut("layer_norm", FLOATS)
def _layer_norm_shortcut(x: Tensor, tail: Any, weight: Tensor, bias: Tensor, eps: float) -> Any:
    if type(tail) is int or type(eps) is not float or not eps >= 0 or derivative_order() > 2:
        return NotImplemented
    if weight is None and bias is not None:
        return NotImplemented
    return torch.layer_norm(x, tail, weight, bias, eps)


@KERNELS.register("layer_norm")
def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor, *, tail: Shape, eps: float) -> Any:
    if derivative_order() > 2:  # Quirk: the third derivative takes the statistics for constants.
        return NotImplemented
    return torch.layer_norm(x, tail, _scale(weight, bias), bias, eps)


@KERNELS.register("rms_norm")
def _rms_norm(x: Tensor, weight: Tensor | None, *, tail: Shape, eps: float) -> Any:
    if derivative_order() > 2 or x.numel() == 0:
        return NotImplemented
    return torch.rms_norm(x, tail, weight, eps)


def _scale(weight: Tensor | None, bias: Tensor | None) -> Tensor | None:
    """Quirk: with a bias, the derivatives need a weight."""
    return torch.ones_like(bias) if weight is None and bias is not None else weight


def _laid_out(x: Tensor) -> Tensor:
    """Quirk: with an axis of size 1, the backward pass can mistake the memory layout."""
    return x.contiguous() if any(size == 1 for size in x.shape) else x


@KERNELS.register("batch_norm")
def _batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float) -> Any:
    if derivative_order() > 2 or x.numel() == 0:
        return NotImplemented
    cudnn = torch.backends.cudnn.enabled
    return torch.batch_norm(
        _laid_out(x), _scale(weight, bias), bias, None, None, True, 0.0, eps, cudnn
    )


@KERNELS.register("frozen_batch_norm")
def _frozen_batch_norm(
    x: Tensor, mean: Tensor, var: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float
) -> Any:
    # torch has no gradient for the statistics.
    if needs_gradient(mean, var) or x.numel() == 0:
        return NotImplemented
    cudnn = torch.backends.cudnn.enabled
    return torch.batch_norm(
        _laid_out(x), _scale(weight, bias), bias, mean, var, False, 0.0, eps, cudnn
    )


@KERNELS.register("group_norm")
def _group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, groups: int, eps: float
) -> Any:
    # Quirk: a group of one element comes out as rounding noise over the root of eps, not as 0.
    if derivative_order() > 2 or x.numel() in (0, x.shape[0] * groups):
        return NotImplemented
    return torch.group_norm(_laid_out(x), groups, _scale(weight, bias), bias, eps)
