"""The steps that the updates are written in."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcompat import ops
from tensorcompat.core.backend import Tensor
from tensorcompat.core.dispatch import leading_backend
from tensorcompat.nn.runtime.backend_hooks import hooks_for
from tensorcompat.ops.operands import cast, dtype_of


class Arithmetic:
    """Those that take an `x` are PyTorch's of that name. A backend's own may write into `x`."""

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

    @staticmethod
    def squared_norms(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        return [ops.sum(ops.square(x)) for x in tensors]

    @staticmethod
    def scaled(tensors: Sequence[Tensor], factor: Tensor) -> Sequence[Tensor]:
        """New tensors, each of the dtype that it had."""
        return [ops.mul(x, cast(factor, dtype_of(x))) for x in tensors]

    @staticmethod
    def adamw(tensors: Sequence[Tensor], step: int, **options: float) -> bool:
        """True if one kernel has done a whole update, in place.

        `tensors` are a weight, its gradient, and the averages of that and of its square.
        """
        return False


def arithmetic_for(tensors: Sequence[Tensor]) -> type[Arithmetic]:
    return hooks_for(leading_backend(tensors)).Arithmetic or Arithmetic
