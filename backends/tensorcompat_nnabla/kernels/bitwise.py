"""Kernels on the bits of integers, which nnabla holds as floats below 2**24.

The decompositions would need larger numbers, and a guard on each of their many steps.
"""

from __future__ import annotations

from tensorcompat.extend import Tensor, dtypes
from tensorcompat_nnabla import functions as F, tensors
from tensorcompat_nnabla.kernels.broadcasting import expanded
from tensorcompat_nnabla.kernels.tables import KERNELS

_BITS = tensors.EXACT_LIMIT.bit_length() - 1


def _halved(x: Tensor) -> tuple[Tensor, Tensor]:
    """The quotient and the remainder."""
    quotient = F.floor(F.mul_scalar(x, 0.5))
    return quotient, F.add2(x, F.mul_scalar(quotient, -2))


@KERNELS.register("bitwise_and")
def _bitwise_and(a: Tensor, b: Tensor) -> Tensor:
    a, b = expanded(a, b)
    is_negative = F.equal_scalar(F.add2(F.less_scalar(a, 0), F.less_scalar(b, 0)), 2)
    total = F.mul_scalar(is_negative, -tensors.EXACT_LIMIT)
    for bit in range(_BITS):
        (a, a_bit), (b, b_bit) = _halved(a), _halved(b)
        total = F.add2(total, F.mul_scalar(F.equal_scalar(F.add2(a_bit, b_bit), 2), 2**bit))
    return total


def _power_of_two(count: Tensor, width: int) -> Tensor:
    """A count that is out of range stands for the width."""
    is_inside = F.equal_scalar(F.add2(F.less_scalar(count, 0), F.greater_scalar(count, width)), 0)
    return F.r_pow_scalar(F.where(is_inside, count, F.constant(width, count.shape)), 2)


@KERNELS.register("bitwise_left_shift")
def _left_shift(x: Tensor, count: Tensor) -> Tensor:
    width = 8 * dtypes.item_size(tensors.dtype_of(x))
    x, factor = expanded(x, _power_of_two(count, width))
    return F.where(F.less_scalar(factor, 2.0**width), F.mul2(x, factor), F.constant(0, x.shape))


@KERNELS.register("bitwise_right_shift")
def _right_shift(x: Tensor, count: Tensor) -> Tensor:
    return F.floor(F.div2(*expanded(x, _power_of_two(count, _BITS))))
