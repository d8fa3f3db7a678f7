"""Operations on the bits of integers, in two's complement. Of two operands, one may be a number."""

from __future__ import annotations

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Function, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.dtypes import DTypeName
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel, composite
from tensorcompat.ops.operands import (
    Operand,
    as_tensors,
    cast,
    constant,
    dtype_of,
    promoted,
    refuse_bool,
)
from tensorcompat.ops.result_types import broadcast, like_input

__all__ = [
    "bitwise_and",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
]

_BYTE = 256


def _refuse_float(dtype: DTypeName) -> None:
    if dtypes.is_float(dtype):
        raise ArgumentError(f"the dtype must be an integer type or bool; got {dtype}")


def _combined(kernel: Kernel, on_bools: Function, x: Operand, other: Operand) -> Tensor:
    operands, dtype = promoted(input=x, other=other)
    _refuse_float(dtype)
    return (on_bools if dtype == "bool" else kernel)(*as_tensors(*operands))


@op(lambda x, other: np.bitwise_and(x, other), result=broadcast, aliases="none")
def bitwise_and(x: Operand, /, other: Operand) -> Tensor:
    """`x & other`, for integers and bools.

    >>> tc.bitwise_and(tc.asarray([12, -1]), 10)
    array([ 8, 10])
    """
    return _combined(_bitwise_and, ops.logical_and, x, other)


@composite
def _bitwise_and(a: Tensor, b: Tensor) -> Tensor:
    """Looks up each pair of bytes in a table."""
    table = constant(np.bitwise_and.outer(np.arange(_BYTE), np.arange(_BYTE)).reshape(-1), a)
    common = []
    for _ in range(dtypes.item_size(dtype_of(a))):
        pair = ops.add(ops.remainder(b, _BYTE), ops.remainder(a, _BYTE), alpha=_BYTE)
        common.append(ops.getitem(table, pair))
        a, b = ops.floor_divide(a, _BYTE), ops.floor_divide(b, _BYTE)
    # Only the signs are left, as 0 or -1.
    total = ops.neg(ops.mul(a, b))
    for byte in reversed(common):
        total = ops.add(byte, total, alpha=_BYTE)
    return total


@op(lambda x, other: np.bitwise_or(x, other), result=broadcast, aliases="none")
def bitwise_or(x: Operand, /, other: Operand) -> Tensor:
    """`x | other`, for integers and bools.

    >>> tc.bitwise_or(tc.asarray([12, -1]), 10)
    array([14, -1])
    """
    return _combined(_bitwise_or, ops.logical_or, x, other)


@composite
def _bitwise_or(a: Tensor, b: Tensor) -> Tensor:
    return ops.add(ops.sub(a, _bitwise_and(a, b)), b)


@op(lambda x, other: np.bitwise_xor(x, other), result=broadcast, aliases="none")
def bitwise_xor(x: Operand, /, other: Operand) -> Tensor:
    """`x ^ other`, for integers and bools.

    >>> tc.bitwise_xor(tc.asarray([12, 10]), 10)
    array([6, 0])
    """
    return _combined(_bitwise_xor, ops.logical_xor, x, other)


@composite
def _bitwise_xor(a: Tensor, b: Tensor) -> Tensor:
    common = _bitwise_and(a, b)
    return ops.add(ops.sub(a, common), ops.sub(b, common))


@op(np.invert, result=like_input, aliases="none")
def bitwise_not(x: Tensor, /) -> Tensor:
    """`~x`, for integers and bools.

    >>> tc.bitwise_not(tc.asarray([0, -3]))
    array([-1,  2])
    """
    _refuse_float(dtype := checks.tensor(x))
    return ops.logical_not(x) if dtype == "bool" else _bitwise_not(x)


@composite
def _bitwise_not(x: Tensor) -> Tensor:
    return ops.sub(-1, x)


def _shifted(kernel: Kernel, x: Operand, other: Operand) -> Tensor:
    operands, dtype = promoted(input=x, other=other)
    refuse_bool(dtype)
    if dtypes.is_float(dtype):
        raise ArgumentError(f"the dtype must be an integer type; got {dtype}")
    return kernel(*as_tensors(*operands))


def _count_in_range(count: Tensor) -> tuple[Tensor, Tensor]:
    """Where a shift keeps any bit; and there the count, with 0 elsewhere."""
    width = 8 * dtypes.item_size(dtype_of(count))
    is_inside = ops.logical_and(ops.ge(count, 0), ops.lt(count, width))
    return is_inside, ops.where(is_inside, count, 0)


@op(lambda x, other: np.left_shift(1 * x, 1 * other), result=broadcast, aliases="none")
def bitwise_left_shift(x: Operand, /, other: Operand) -> Tensor:
    """`x << other`, for integers. Bits beyond the dtype are lost, and all for a negative count.

    >>> tc.bitwise_left_shift(tc.asarray([1, -3]), 2)
    array([  4, -12])
    """
    return _shifted(_bitwise_left_shift, x, other)


@composite
def _bitwise_left_shift(x: Tensor, count: Tensor) -> Tensor:
    is_inside, count = _count_in_range(count)
    return ops.where(is_inside, ops.mul(x, ops.pow(2, count)), 0)


@op(lambda x, other: np.right_shift(1 * x, 1 * other), result=broadcast, aliases="none")
def bitwise_right_shift(x: Operand, /, other: Operand) -> Tensor:
    """`x >> other`, for integers. The sign stays, and nothing else for a negative count.

    >>> tc.bitwise_right_shift(tc.asarray([13, -13]), 2)
    array([ 3, -4])
    """
    return _shifted(_bitwise_right_shift, x, other)


@composite
def _bitwise_right_shift(x: Tensor, count: Tensor) -> Tensor:
    is_inside, count = _count_in_range(count)
    # In two steps, since the highest power of two does not fit.
    first = ops.clamp(count, max=1)
    rest = ops.floor_divide(
        ops.floor_divide(x, ops.add(first, 1)), ops.pow(2, ops.sub(count, first))
    )
    return ops.where(is_inside, rest, ops.neg(cast(ops.lt(x, 0), dtype_of(x))))
