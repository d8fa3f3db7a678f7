"""Elementwise kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.extend import Function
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
    sin=np.sin,
    cos=np.cos,
    exp=np.exp,
    log=np.log,
    sqrt=np.sqrt,
    select=lambda a, b, condition: np.where(condition, a, b),
    astype=lambda x, dtype: x.astype(dtype),
    stop_gradient=lambda x: x,
    full=lambda like, shape, value, dtype: np.full(shape, value, dtype),
)
KERNELS.update(
    abs=np.abs,
    square=np.square,
    floor=np.floor,
    ceil=np.ceil,
    maximum=np.maximum,
    minimum=np.minimum,
    expm1=np.expm1,
    log1p=np.log1p,
    log2=np.log2,
    log10=np.log10,
    tan=np.tan,
    asin=np.arcsin,
    acos=np.arccos,
    atan=np.arctan,
    atan2=np.arctan2,
    sinh=np.sinh,
    cosh=np.cosh,
    tanh=np.tanh,
    logical_and=np.logical_and,
    logical_or=np.logical_or,
    logical_not=np.logical_not,
    isnan=np.isnan,
    isinf=np.isinf,
    relu=lambda x: np.maximum(x, x.dtype.type(0)),
)


@KERNELS.register("pow")
@binary
def _pow(a: Any, b: Any) -> Any:
    if a.dtype.kind == "f":
        return np.power(a, b)
    # NumPy refuses negative powers of integers.
    return np.power(a, np.where(b < 0, b & 1, b)) * ((b >= 0) | (np.abs(a) == 1))
