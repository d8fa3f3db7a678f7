"""Elementwise kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.extend import Array, Function
from tensorcompat_numpy.kernels.tables import KERNELS


def binary(function: Function) -> Function:
    """Gives a number the other operand's dtype, since NumPy 1 and 2 promote it differently."""

    def kernel(a: Any, b: Any) -> Any:
        if not isinstance(a, np.ndarray):
            a = np.asarray(a, b.dtype)
        elif not isinstance(b, np.ndarray):
            b = np.asarray(b, a.dtype)
        return function(a, b)

    return kernel


_SAME_NAME = (
    *("abs", "square", "floor", "ceil", "sqrt", "exp", "expm1", "log", "log1p", "log2", "log10"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "isnan", "isinf", "maximum", "minimum"),
    *("fmod", "remainder", "floor_divide", "logical_and", "logical_or", "logical_not"),
    *("trunc", "isfinite", "logaddexp", "logical_xor"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"),
)
KERNELS.update({name: getattr(np, name) for name in _SAME_NAME})
KERNELS.update(
    add=binary(np.add),
    sub=binary(np.subtract),
    mul=binary(np.multiply),
    div=binary(np.true_divide),
    eq=binary(np.equal),
    ne=binary(np.not_equal),
    lt=binary(np.less),
    le=binary(np.less_equal),
    neg=np.negative,
    round=np.rint,
    asin=np.arcsin,
    acos=np.arccos,
    atan=np.arctan,
    atan2=np.arctan2,
    asinh=np.arcsinh,
    acosh=np.arccosh,
    atanh=np.arctanh,
    bitwise_left_shift=np.left_shift,
    bitwise_right_shift=np.right_shift,
    quotient=lambda a, b: (a - np.fmod(a, b)) // b,
    relu=lambda x: np.maximum(x, x.dtype.type(0)),
    relu6=lambda x: np.clip(x, x.dtype.type(0), x.dtype.type(6)),
    select=lambda a, b, condition: np.where(condition, a, b),
    astype=lambda x, dtype: x.astype(dtype),
    stop_gradient=lambda x: x,
    full=lambda like, shape, value, dtype: np.full(shape, value, dtype),
    eye=lambda like, rows, columns, dtype: np.eye(rows, columns, dtype=dtype),
)


@KERNELS.register("pow")
@binary
def _pow(a: Array, b: Array) -> Any:
    if a.dtype.kind == "f":
        return np.square(a) if b.ndim == 0 and b == 2 else np.power(a, b)
    # NumPy refuses negative powers of integers.
    return np.power(a, np.where(b < 0, b & np.ones_like(b), b)) * ((b >= 0) | (np.abs(a) == 1))


@KERNELS.register("clamp")
def _clamp(x: Array, low: Any, high: Any) -> Array:
    x = x if low is None else np.maximum(x, np.asarray(low, x.dtype))
    return x if high is None else np.minimum(x, np.asarray(high, x.dtype))


@KERNELS.register("arange")
def _arange(
    like: Array, *, start: float, end: float, step: float, length: int, dtype: str
) -> Array:
    counts = np.arange(length, dtype=np.float64 if dtype.startswith("float") else np.int64)
    return (start + step * counts).astype(dtype)
