"""The steps that the updates are written in."""

from __future__ import annotations

from tensorcompat import ops
from tensorcompat.core.backend import Tensor


class Arithmetic:
    """PyTorch's functions of these names. A backend's own may write its result into `x`."""

    @staticmethod
    def mul(x: Tensor, factor: float) -> Tensor:
        return ops.mul(x, factor)

    @staticmethod
    def div(x: Tensor, divisor: float) -> Tensor:
        return ops.div(x, divisor)

    @staticmethod
    def add(x: Tensor, other: Tensor | float, *, alpha: float = 1) -> Tensor:
        return ops.add(x, other if alpha == 1 else ops.mul(other, alpha))

    @staticmethod
    def lerp(x: Tensor, end: Tensor, weight: float) -> Tensor:
        # Starting from the nearer end keeps the other's rounding error out of the result.
        start, share = (x, weight) if weight < 0.5 else (end, weight - 1)
        return ops.add(start, ops.mul(ops.sub(end, x), share))

    @staticmethod
    def addcmul(x: Tensor, first: Tensor, second: Tensor, *, value: float) -> Tensor:
        return ops.add(x, ops.mul(ops.mul(first, value), second))

    @staticmethod
    def addcdiv(x: Tensor, first: Tensor, second: Tensor, *, value: float) -> Tensor:
        return ops.add(x, ops.div(ops.mul(first, value), second))
