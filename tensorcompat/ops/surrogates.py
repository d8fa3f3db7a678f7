"""Giving a value the gradient of another."""

from __future__ import annotations

from tensorcompat import ops
from tensorcompat.core.backend import Tensor


def zeros_with_gradient(x: Tensor) -> Tensor:
    """Zeros, through which the gradient reaches each finite element of the floats `x`."""
    change = ops.sub(x, ops.stop_gradient(x))
    return ops.where(ops.isnan(change), 0.0, change)
