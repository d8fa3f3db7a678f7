"""Arithmetic on two operands, of which one may be a Python number."""

from __future__ import annotations

import numpy as np

from tensorcompat import checks, dtypes
from tensorcompat.backend import Tensor
from tensorcompat.dispatch import op
from tensorcompat.errors import ArgumentError
from tensorcompat.kernel import Kernel, composite, primitive
from tensorcompat.ops.operands import Operand, cast, dtype_of, promoted, refuse_bool

__all__ = ["add", "div", "mul", "neg", "sub"]


def _on_numbers(kernel: Kernel, a: Operand, b: Operand, dtype: str) -> Tensor:
    """Runs an arithmetic kernel, which never sees bools."""
    if dtype != "bool":
        return kernel(a, b)
    a, b = (cast(x, "int32") if hasattr(x, "shape") else int(x) for x in (a, b))
    return cast(kernel(a, b), "bool")


def _scaled(other: Operand, alpha: float, dtype: str) -> Operand:
    alpha = checks.number(alpha, "alpha")
    if isinstance(alpha, float) and not dtypes.is_float(dtype):
        raise ArgumentError(f"alpha must be an integer for the dtype {dtype}; got {alpha}")
    if alpha == 1:
        return other
    alpha = dtypes.convert_number(alpha, dtype)
    if hasattr(other, "shape"):
        return mul(other, alpha)
    return dtypes.convert_number(other * alpha, dtype)


@op(lambda x, other, alpha=1: np.add(x, other if alpha == 1 else np.multiply(other, alpha)))
def add(x: Operand, /, other: Operand, *, alpha: float = 1) -> Tensor:
    """`x + alpha * other`.

    >>> tc.add(tc.asarray([1, 2]), 0.5)
    array([1.5, 2.5], dtype=float32)
    """
    (a, b), dtype = promoted(input=x, other=other)
    return _on_numbers(_add, a, _scaled(b, alpha, dtype), dtype)


_add = primitive("add", lambda g, out, a, b: g, lambda g, out, a, b: g)


@op(lambda x, other, alpha=1: np.subtract(x, np.multiply(other, alpha)))
def sub(x: Operand, /, other: Operand, *, alpha: float = 1) -> Tensor:
    """`x - alpha * other`. Neither may be bool.

    >>> tc.sub(1, tc.asarray([1, 2]))
    array([ 0, -1])
    """
    (a, b), dtype = promoted(input=x, other=other)
    for operand in (x, other):
        is_tensor = hasattr(operand, "shape")
        refuse_bool(dtype_of(operand) if is_tensor else dtypes.of_number(operand))
    return _sub(a, _scaled(b, alpha, dtype))


_sub = primitive("sub", lambda g, out, a, b: g, lambda g, out, a, b: neg(g))


@op(lambda x, other: np.multiply(x, other))
def mul(x: Operand, /, other: Operand) -> Tensor:
    """`x * other`.

    >>> tc.mul(tc.asarray([1, 2]), 3)
    array([3, 6])
    """
    (a, b), dtype = promoted(input=x, other=other)
    return _on_numbers(_mul, a, b, dtype)


_mul = primitive("mul", lambda g, out, a, b: _mul(g, b), lambda g, out, a, b: _mul(g, a))


@op(lambda x, other: np.true_divide(x, other))
def div(x: Operand, /, other: Operand) -> Tensor:
    """`x / other`, as a float.

    >>> tc.div(tc.asarray([1, 2]), 4)
    array([0.25, 0.5 ], dtype=float32)
    """
    (a, b), _ = promoted(input=x, other=other, to_float=True)
    return _div(a, b)


_div = primitive(
    "div", lambda g, out, a, b: _div(g, b), lambda g, out, a, b: neg(_mul(g, _div(out, b)))
)


@op(np.negative)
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
