"""Elementary functions of one tensor. Integers and bools become float32."""

from __future__ import annotations

import numpy as np

from tensorcompat import ops
from tensorcompat.backend import Tensor
from tensorcompat.dispatch import op
from tensorcompat.kernel import composite, primitive
from tensorcompat.ops.operands import as_float

__all__ = ["cos", "exp", "log", "rsqrt", "sin", "sqrt"]


@op(lambda x: np.sin(1.0 * x))
def sin(x: Tensor, /) -> Tensor:
    """The sine of `x`, in radians.

    >>> tc.sin(tc.asarray([0.0, np.pi / 2]))
    array([0., 1.], dtype=float32)
    """
    return _sin(as_float(x))


_sin = primitive("sin", lambda g, out, x: ops.mul(g, cos(x)))


@op(lambda x: np.cos(1.0 * x))
def cos(x: Tensor, /) -> Tensor:
    """The cosine of `x`, in radians.

    >>> tc.cos(tc.asarray([0.0, np.pi]))
    array([ 1., -1.], dtype=float32)
    """
    return _cos(as_float(x))


_cos = primitive("cos", lambda g, out, x: ops.mul(g, ops.neg(sin(x))))


@op(lambda x: np.exp(1.0 * x))
def exp(x: Tensor, /) -> Tensor:
    """e to the power of `x`.

    >>> tc.exp(tc.asarray([0.0]))
    array([1.], dtype=float32)
    """
    return _exp(as_float(x))


_exp = primitive("exp", lambda g, out, x: ops.mul(g, out))


@op(lambda x: np.log(1.0 * x))
def log(x: Tensor, /) -> Tensor:
    """The natural logarithm.

    >>> tc.log(tc.asarray([1.0, 0.0]))
    array([  0., -inf], dtype=float32)
    """
    return _log(as_float(x))


_log = primitive("log", lambda g, out, x: ops.div(g, x))


@op(lambda x: np.sqrt(1.0 * x))
def sqrt(x: Tensor, /) -> Tensor:
    """The square root.

    >>> tc.sqrt(tc.asarray([4, 9]))
    array([2., 3.], dtype=float32)
    """
    return _sqrt(as_float(x))


_sqrt = primitive("sqrt", lambda g, out, x: ops.div(g, ops.mul(out, 2.0)))


@op(lambda x: 1 / np.sqrt(1.0 * x))
def rsqrt(x: Tensor, /) -> Tensor:
    """One over the square root.

    >>> tc.rsqrt(tc.asarray([4.0]))
    array([0.5], dtype=float32)
    """
    return _rsqrt(as_float(x))


@composite
def _rsqrt(x: Tensor) -> Tensor:
    return ops.div(1.0, sqrt(x))
