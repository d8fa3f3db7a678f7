"""Normalisations."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Shape, Tensor, derivative_order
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
    if weight is None and bias is not None:  # Quirk: the second derivative needs a weight.
        weight = torch.ones_like(bias)
    return torch.layer_norm(x, tail, weight, bias, eps)
