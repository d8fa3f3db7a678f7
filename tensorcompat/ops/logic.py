"""Comparisons, selection and casts."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat import checks, dtypes, ops
from tensorcompat.backend import Array, Tensor
from tensorcompat.dispatch import backend_for, op
from tensorcompat.errors import ArgumentError
from tensorcompat.kernel import Kernel, primitive
from tensorcompat.ops.operands import Operand, cast, promoted

__all__ = ["astype", "eq", "ge", "gt", "le", "lt", "ne", "stop_gradient", "where"]

_eq = primitive("eq", dtype="bool")
_ne = primitive("ne", dtype="bool")
_lt = primitive("lt", dtype="bool")
_le = primitive("le", dtype="bool")


def _compare(kernel: Kernel, x: Operand, other: Operand, *, swap: bool = False) -> Tensor:
    (a, b), _ = promoted(input=x, other=other)
    return kernel(b, a) if swap else kernel(a, b)


@op(lambda x, other: np.equal(x, other))
def eq(x: Operand, /, other: Operand) -> Tensor:
    """`x == other`, element by element.

    >>> tc.eq(tc.asarray([1, 2]), 2)
    array([False,  True])
    """
    return _compare(_eq, x, other)


@op(lambda x, other: np.not_equal(x, other))
def ne(x: Operand, /, other: Operand) -> Tensor:
    """`x != other`, element by element.

    >>> tc.ne(tc.asarray([1, 2]), 2)
    array([ True, False])
    """
    return _compare(_ne, x, other)


@op(lambda x, other: np.less(x, other))
def lt(x: Operand, /, other: Operand) -> Tensor:
    """`x < other`, element by element.

    >>> tc.lt(tc.asarray([1, 2]), 2)
    array([ True, False])
    """
    return _compare(_lt, x, other)


@op(lambda x, other: np.less_equal(x, other))
def le(x: Operand, /, other: Operand) -> Tensor:
    """`x <= other`, element by element.

    >>> tc.le(tc.asarray([2, 3]), 2)
    array([ True, False])
    """
    return _compare(_le, x, other)


@op(lambda x, other: np.greater(x, other))
def gt(x: Operand, /, other: Operand) -> Tensor:
    """`x > other`, element by element.

    >>> tc.gt(tc.asarray([2, 3]), 2)
    array([False,  True])
    """
    return _compare(_lt, x, other, swap=True)


@op(lambda x, other: np.greater_equal(x, other))
def ge(x: Operand, /, other: Operand) -> Tensor:
    """`x >= other`, element by element.

    >>> tc.ge(tc.asarray([1, 2]), 2)
    array([False,  True])
    """
    return _compare(_le, x, other, swap=True)


@op(lambda condition, input, other: np.where(condition, input, other))
def where(condition: Tensor, /, input: Operand, other: Operand) -> Tensor:
    """`input` where the bool `condition` holds, and `other` elsewhere. Both may be numbers.

    >>> tc.where(tc.asarray([True, False]), 1.0, 0.0)
    array([1., 0.], dtype=float32)
    """
    if (found := checks.tensor(condition, "condition")) != "bool":
        raise ArgumentError(f"condition must have the dtype bool; got {found}")
    if checks.is_number(input) and checks.is_number(other):
        first, second = checks.number(input, "input"), checks.number(other, "other")
        dtype = dtypes.promote(dtypes.of_number(first), dtypes.of_number(second))
        input = ops.full((), first, dtype=dtype, like=condition)
    (a, b), dtype = promoted(input=input, other=other)
    a, b = (
        x if hasattr(x, "shape") else ops.full((), x, dtype=dtype, like=condition) for x in (a, b)
    )
    checks.tensors(condition=condition, input=a, other=b)
    checks.allocatable(checks.broadcast(condition.shape, a.shape, b.shape), a)
    return _select(a, b, condition)


# select(a, b, condition): all three are tensors, and they broadcast.
_select = primitive(
    "select",
    lambda g, out, a, b, condition: where(condition, g, 0.0),
    lambda g, out, a, b, condition: where(condition, 0.0, g),
    None,
    rounds=False,
)


def _astype_reference(x: Array, dtype: str) -> Array:
    return x.astype({"b": np.bool_, "i": np.int64, "f": np.float64}[np.dtype(dtype).kind])


@op(_astype_reference)
def astype(x: Tensor, /, dtype: Any) -> Tensor:
    """`x` in another dtype. Floats are cut towards zero, and must fit the integer type.

    >>> tc.astype(tc.asarray([1.7, -1.7]), "int64")
    array([ 1, -1])
    """
    checks.tensor(x)
    return cast(x, checks.dtype_on(backend_for(x).owner(x), dtype))


@op(lambda x: x)
def stop_gradient(x: Tensor, /) -> Tensor:
    """The values of `x`, through which no gradient passes.

    >>> tc.grad(lambda x: tc.mul(x, tc.stop_gradient(x)))(tc.asarray(3.0))
    array(3., dtype=float32)
    """
    checks.tensor(x)
    return _stop_gradient(x)


_stop_gradient = primitive("stop_gradient", rounds=False)
