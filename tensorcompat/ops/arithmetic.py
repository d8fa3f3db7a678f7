"""Arithmetic. Of two operands, one may be a Python number."""

from __future__ import annotations

import math
from typing import Any, Literal, TypeAlias

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.dtypes import DTypeName
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel, composite, composite_with, primitive
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.operands import (
    Operand,
    as_float,
    as_tensors,
    cast,
    dtype_of,
    is_tensor,
    promoted,
    refuse_bool,
)
from tensorcompat.ops.result_types import (
    broadcast,
    float_broadcast,
    float_like_input,
    like_input,
    promoted_type,
)
from tensorcompat.ops.rounding import rounded_quotient

__all__ = ["abs", "add", "div", "mul", "neg", "pow", "reciprocal", "sign", "square", "sub"]

RoundingMode: TypeAlias = Literal["floor", "trunc"]

_SMALLEST_FLOAT32 = 2.0**-126


def _on_numbers(kernel: Kernel, a: Operand, b: Operand, dtype: DTypeName) -> Tensor:
    """Runs an arithmetic kernel, which never sees bools."""
    if dtype != "bool":
        return kernel(a, b)
    a, b = (cast(x, "int32") if is_tensor(x) else int(x) for x in (a, b))
    return cast(kernel(a, b), "bool")


def _scaled(other: Operand, alpha: float, dtype: DTypeName) -> Operand:
    alpha = checks.number(alpha, "alpha")
    if isinstance(alpha, float) and not dtypes.is_float(dtype):
        raise ArgumentError(f"alpha must be an integer for the dtype {dtype}; got {alpha}")
    if alpha == 1:
        return other
    alpha = dtypes.convert_number(alpha, dtype)
    if is_tensor(other):
        return mul(other, alpha)
    return dtypes.convert_number(other * alpha, dtype)


@op(
    lambda x, other, alpha=1: np.add(x, other if alpha == 1 else np.multiply(other, alpha)),
    result=broadcast,
    aliases="none",
)
def add(x: Operand, /, other: Operand, *, alpha: float = 1) -> Tensor:
    """`x + alpha * other`.

    >>> tc.add(tc.asarray([1, 2]), 0.5)
    array([1.5, 2.5], dtype=float32)
    """
    (a, b), dtype = promoted(input=x, other=other)
    return _on_numbers(_add, a, _scaled(b, alpha, dtype), dtype)


_add = primitive("add", lambda g, out, a, b: g, lambda g, out, a, b: g)


@op(
    lambda x, other, alpha=1: np.subtract(x, np.multiply(other, alpha)),
    result=broadcast,
    aliases="none",
)
def sub(x: Operand, /, other: Operand, *, alpha: float = 1) -> Tensor:
    """`x - alpha * other`. Neither may be bool.

    >>> tc.sub(1, tc.asarray([1, 2]))
    array([ 0, -1])
    """
    (a, b), dtype = promoted(input=x, other=other)
    for operand in (x, other):
        refuse_bool(dtype_of(operand) if is_tensor(operand) else dtypes.of_number(operand))
    return _sub(a, _scaled(b, alpha, dtype))


_sub = primitive("sub", lambda g, out, a, b: g, lambda g, out, a, b: neg(g))


@op(lambda x, other: np.multiply(x, other), result=broadcast, aliases="none")
def mul(x: Operand, /, other: Operand) -> Tensor:
    """`x * other`.

    >>> tc.mul(tc.asarray([1, 2]), 3)
    array([3, 6])
    """
    (a, b), dtype = promoted(input=x, other=other)
    return _on_numbers(_mul, a, b, dtype)


_mul = primitive("mul", lambda g, out, a, b: _mul(g, b), lambda g, out, a, b: _mul(g, a))


def _div_reference(x: Array, other: Array, rounding_mode: str | None = None) -> Array:
    if rounding_mode is None:
        return np.asarray(np.true_divide(x, other))
    floors = np.asarray(np.floor_divide(x, other))
    if rounding_mode == "floor":
        return floors
    if floors.dtype.kind == "f":
        return np.asarray(np.trunc(np.true_divide(x, other)))
    return np.asarray(floors + ((floors < 0) & (floors * other != x)))


def _div_type(x: Any, other: Any, rounding_mode: str | None) -> TensorType:
    return float_broadcast(x, other) if rounding_mode is None else broadcast(x, other)


@op(_div_reference, result=_div_type, aliases="none")
def div(x: Operand, /, other: Operand, *, rounding_mode: RoundingMode | None = None) -> Tensor:
    """`x / other`, as a float unless `rounding_mode` is "floor" or "trunc" (towards zero).

    A rounded quotient keeps the operands' dtype, and has the limits of `floor_divide`.

    >>> tc.div(tc.asarray([1, 2]), 4)
    array([0.25, 0.5 ], dtype=float32)
    """
    if rounding_mode is not None:
        mode = checks.choice(rounding_mode, "rounding_mode", (None, "floor", "trunc"))
        return rounded_quotient(x, other, down=mode == "floor")
    (a, b), _ = promoted(input=x, other=other, to_float=True)
    return _div(a, b)


_div = primitive(
    "div", lambda g, out, a, b: _div(g, b), lambda g, out, a, b: neg(_mul(g, _div(out, b)))
)


@op(np.negative, result=like_input, aliases="none")
def neg(x: Tensor, /) -> Tensor:
    """`-x`.

    >>> tc.neg(tc.asarray([1, -2]))
    array([-1,  2])
    """
    refuse_bool(checks.tensor(x))
    return _neg(x)


@composite
def _neg(x: Tensor) -> Tensor:
    return _mul(x, dtypes.convert_number(-1, dtype_of(x)))


@op(np.abs, result=like_input, aliases="none")
def abs(x: Tensor, /) -> Tensor:
    """The absolute value. Its gradient at 0 is 0.

    >>> tc.abs(tc.asarray([1, -2]))
    array([1, 2])
    """
    refuse_bool(checks.tensor(x))
    return _abs(x)


@composite_with(lambda g, out, x: _mul(g, _sign(x)))
def _abs(x: Tensor) -> Tensor:
    # Adding zero turns -0.0 into 0.0.
    return add(_mul(x, _sign(x)), 0)


@op(lambda x: ((x > 0) * 1 - (x < 0)).astype(x.dtype), result=like_input, aliases="first")
def sign(x: Tensor, /) -> Tensor:
    """-1, 0 or 1. As in PyTorch, the sign of NaN is 0.

    >>> tc.sign(tc.asarray([-3.0, 0.0, 2.0]))
    array([-1.,  0.,  1.], dtype=float32)
    """
    return x if checks.tensor(x) == "bool" else _sign(x)


@composite
def _sign(x: Tensor) -> Tensor:
    return _sub(cast(ops.gt(x, 0), dtype_of(x)), cast(ops.lt(x, 0), dtype_of(x)))


def _square_type(x: TensorType) -> TensorType:
    return x.with_dtype("int64") if x.dtype == "bool" else x


@op(lambda x: np.square(1 * x), result=_square_type, aliases="none")
def square(x: Tensor, /) -> Tensor:
    """`x * x`. Bools become int64.

    >>> tc.square(tc.asarray([2, -3]))
    array([4, 9])
    """
    return _square(cast(x, "int64") if checks.tensor(x) == "bool" else x)


@composite
def _square(x: Tensor) -> Tensor:
    return _mul(x, x)


@op(lambda x: 1.0 / x, result=float_like_input, aliases="none")
def reciprocal(x: Tensor, /) -> Tensor:
    """`1 / x`, as a float.

    >>> tc.reciprocal(tc.asarray([2, 4]))
    array([0.5 , 0.25], dtype=float32)
    """
    return _reciprocal(as_float(x))


@composite
def _reciprocal(x: Tensor) -> Tensor:
    return _div(1.0, x)


def _pow_reference(x: Array, exponent: Array) -> Array:
    x, exponent = np.broadcast_arrays(1 * x, 1 * exponent)
    if "f" in (x.dtype.kind, exponent.dtype.kind):
        return np.asarray(np.power(1.0 * x, 1.0 * exponent))
    powers = np.power(x, np.abs(exponent))
    return np.where((exponent < 0) & (np.abs(x) != 1), 0, powers)


def _pow_type(x: Any, exponent: Any) -> TensorType:
    return promoted_type(x, exponent)


@op(_pow_reference, result=_pow_type, aliases="none")
def pow(x: Operand, /, exponent: Operand) -> Tensor:
    """`x` to the power of `exponent`. They must not both be bool.

    For integers, a negative exponent is refused if it is a number, and in a tensor it gives the
    power cut towards zero. `-inf` to the power of 0.5 or -0.5 is undefined: PyTorch's kernels
    disagree on it.

    >>> tc.pow(tc.asarray([2, 3]), 2)
    array([4, 9])
    """
    (a, b), dtype = promoted(input=x, exponent=exponent)
    refuse_bool(dtype)
    if not dtypes.is_float(dtype) and not is_tensor(b) and b < 0:
        raise ArgumentError(f"exponent must not be negative for the dtype {dtype}; got {b}")
    if dtype == "float32" and type(b) is float and _changes_kind_in_float32(b):
        return _pow_by_magnitude(a, b)
    if dtype == "float32" and type(a) is float and _is_lost_in_float32(math.fabs(a)):
        power = ops.exp(_mul(b, math.log(math.fabs(a))))
        return power if a > 0 else _mul(power, _pow(-1.0, b))
    return _pow(a, b)


def _is_lost_in_float32(base: float) -> bool:
    """Whether it leaves the range, or is so near 1 that a large power shows its rounding."""
    if 0.5 < base < 2:
        return base * 2**23 % 1 != 0
    return 0 < base < _SMALLEST_FLOAT32 or 1 / _SMALLEST_FLOAT32 < base < math.inf


def _changes_kind_in_float32(exponent: float) -> bool:
    """Whether rounding could make a fraction whole, or an odd number even, here or in a slope."""
    if not -(2**24) < exponent < 2**24:
        return -math.inf < exponent < math.inf
    distance = math.fabs(exponent - round(exponent))
    return 0 < distance <= max(math.fabs(exponent) * 2**-24, _SMALLEST_FLOAT32)


def _pow_by_magnitude(base: Tensor, exponent: float) -> Tensor:
    """Settles the sign here, since most kernels see only the rounded exponent."""
    if -_SMALLEST_FLOAT32 < exponent < _SMALLEST_FLOAT32:
        exponent = math.copysign(_SMALLEST_FLOAT32, exponent)
    power, negative = _pow(_abs(base), exponent), ops.lt(base, 0)
    if exponent % 2 == 0:
        return power
    if exponent % 2 == 1:
        return ops.where(negative, _neg(power), power)
    return ops.where(ops.logical_and(negative, ops.gt(base, -math.inf)), math.nan, power)


def _pow_by_base(g: Tensor, out: Tensor, a: Tensor, b: Operand) -> Tensor:
    if not is_tensor(b):
        return ops.zeros_like(a) if b == 0 else _mul(g, _mul(_pow(a, b - 1), b))
    # Where both are 0, the slope is 0 and not 0 * inf.
    base = ops.where(ops.logical_and(ops.eq(b, 0), ops.isinf(_reciprocal(a))), 1.0, a)
    return _mul(g, _mul(_pow(base, _sub(b, 1.0)), b))


def _pow_by_exponent(g: Tensor, out: Tensor, a: Operand, b: Tensor) -> Tensor:
    a, b = as_tensors(a, b)
    is_flat = ops.logical_and(ops.eq(a, 0), ops.ge(b, 0))
    return _mul(g, ops.where(is_flat, 0.0, _mul(out, ops.log(a))))


_pow = primitive("pow", _pow_by_base, _pow_by_exponent)
