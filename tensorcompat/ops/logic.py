"""Comparisons, selection and casts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Function, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.dtypes import DType
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel, composite, primitive
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.operands import (
    Operand,
    cast,
    dtype_of,
    is_tensor,
    promoted,
)
from tensorcompat.ops.result_types import broadcast_shape, like_input, promoted_type

__all__ = [
    "astype",
    "eq",
    "ge",
    "gt",
    "isfinite",
    "isinf",
    "isnan",
    "le",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "lt",
    "masked_fill",
    "nan_to_num",
    "ne",
    "stop_gradient",
    "where",
]

_eq = primitive("eq", dtype="bool")
_ne = primitive("ne", dtype="bool")
_lt = primitive("lt", dtype="bool")
_le = primitive("le", dtype="bool")


def _compare(kernel: Kernel, x: Operand, other: Operand, *, swap: bool = False) -> Tensor:
    (a, b), _ = promoted(input=x, other=other)
    return kernel(b, a) if swap else kernel(a, b)


def _bool_type(**operands: Any) -> TensorType:
    return promoted_type(*operands.values()).with_dtype("bool")


@op(lambda x, other: np.equal(x, other), result=_bool_type, aliases="none")
def eq(x: Operand, /, other: Operand) -> Tensor:
    """`x == other`, element by element.

    >>> tc.eq(tc.asarray([1, 2]), 2)
    array([False,  True])
    """
    return _compare(_eq, x, other)


@op(lambda x, other: np.not_equal(x, other), result=_bool_type, aliases="none")
def ne(x: Operand, /, other: Operand) -> Tensor:
    """`x != other`, element by element.

    >>> tc.ne(tc.asarray([1, 2]), 2)
    array([ True, False])
    """
    return _compare(_ne, x, other)


@op(lambda x, other: np.less(x, other), result=_bool_type, aliases="none")
def lt(x: Operand, /, other: Operand) -> Tensor:
    """`x < other`, element by element.

    >>> tc.lt(tc.asarray([1, 2]), 2)
    array([ True, False])
    """
    return _compare(_lt, x, other)


@op(lambda x, other: np.less_equal(x, other), result=_bool_type, aliases="none")
def le(x: Operand, /, other: Operand) -> Tensor:
    """`x <= other`, element by element.

    >>> tc.le(tc.asarray([2, 3]), 2)
    array([ True, False])
    """
    return _compare(_le, x, other)


@op(lambda x, other: np.greater(x, other), result=_bool_type, aliases="none")
def gt(x: Operand, /, other: Operand) -> Tensor:
    """`x > other`, element by element.

    >>> tc.gt(tc.asarray([2, 3]), 2)
    array([False,  True])
    """
    return _compare(_lt, x, other, swap=True)


@op(lambda x, other: np.greater_equal(x, other), result=_bool_type, aliases="none")
def ge(x: Operand, /, other: Operand) -> Tensor:
    """`x >= other`, element by element.

    >>> tc.ge(tc.asarray([1, 2]), 2)
    array([False,  True])
    """
    return _compare(_le, x, other, swap=True)


def _predicate(decomposition: Function) -> Kernel:
    return Kernel(decomposition.__name__.lstrip("_"), decomposition, dtype="bool")


def _truth_values(x: Tensor, other: Tensor) -> list[Tensor]:
    checks.tensor(other, "other")
    checks.tensors(input=x, other=other)
    checks.allocatable(checks.broadcast(x.shape, other.shape), x, "bool")
    return [cast(x, "bool"), cast(other, "bool")]


@op(lambda x, other: np.logical_and(x, other), result=_bool_type, aliases="none")
def logical_and(x: Tensor, /, other: Tensor) -> Tensor:
    """Whether both are nonzero, element by element.

    >>> tc.logical_and(tc.asarray([1, 0]), tc.asarray([2.5, 2.5]))
    array([ True, False])
    """
    return _logical_and(*_truth_values(x, other))


@_predicate
def _logical_and(a: Tensor, b: Tensor) -> Tensor:
    return where(a, b, False)


@op(lambda x, other: np.logical_or(x, other), result=_bool_type, aliases="none")
def logical_or(x: Tensor, /, other: Tensor) -> Tensor:
    """Whether either is nonzero, element by element.

    >>> tc.logical_or(tc.asarray([1, 0]), tc.asarray([0.0, 0.0]))
    array([ True, False])
    """
    return _logical_or(*_truth_values(x, other))


@_predicate
def _logical_or(a: Tensor, b: Tensor) -> Tensor:
    return where(a, True, b)


@op(lambda x, other: np.logical_xor(x, other), result=_bool_type, aliases="none")
def logical_xor(x: Tensor, /, other: Tensor) -> Tensor:
    """Whether exactly one is nonzero, element by element.

    >>> tc.logical_xor(tc.asarray([1, 0]), tc.asarray([2.5, 2.5]))
    array([False,  True])
    """
    return _logical_xor(*_truth_values(x, other))


@_predicate
def _logical_xor(a: Tensor, b: Tensor) -> Tensor:
    return _ne(a, b)


@op(np.logical_not, result=_bool_type, aliases="none")
def logical_not(x: Tensor, /) -> Tensor:
    """Whether each element is zero.

    >>> tc.logical_not(tc.asarray([2, 0]))
    array([False,  True])
    """
    checks.tensor(x)
    return _logical_not(x)


@_predicate
def _logical_not(x: Tensor) -> Tensor:
    return eq(x, False)


@op(np.isnan, result=_bool_type, aliases="none")
def isnan(x: Tensor, /) -> Tensor:
    """Whether each element is NaN.

    >>> tc.isnan(tc.asarray([np.nan, np.inf]))
    array([ True, False])
    """
    return _isnan(x) if dtypes.is_float(checks.tensor(x)) else ops.zeros_like(x, dtype="bool")


@_predicate
def _isnan(x: Tensor) -> Tensor:
    return _ne(x, x)


@op(np.isinf, result=_bool_type, aliases="none")
def isinf(x: Tensor, /) -> Tensor:
    """Whether each element is infinite, of either sign.

    >>> tc.isinf(tc.asarray([np.nan, -np.inf]))
    array([False,  True])
    """
    return _isinf(x) if dtypes.is_float(checks.tensor(x)) else ops.zeros_like(x, dtype="bool")


@_predicate
def _isinf(x: Tensor) -> Tensor:
    return _eq(ops.abs(x), math.inf)


@op(np.isfinite, result=_bool_type, aliases="none")
def isfinite(x: Tensor, /) -> Tensor:
    """Whether each element is neither infinite nor NaN.

    >>> tc.isfinite(tc.asarray([np.nan, -np.inf, 1.0]))
    array([False, False,  True])
    """
    return _isfinite(x) if dtypes.is_float(checks.tensor(x)) else ops.ones_like(x, dtype="bool")


@_predicate
def _isfinite(x: Tensor) -> Tensor:
    return _lt(ops.abs(x), math.inf)


def _nan_to_num_reference(
    x: Array, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    # A reference gets float64 whatever the op got, so its defaults stand for a float32 call.
    largest = float(np.finfo(np.float32).max)
    posinf, neginf = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return np.asarray(np.nan_to_num(x, nan=nan or 0.0, posinf=posinf, neginf=neginf))


@op(_nan_to_num_reference, result=like_input, aliases="first")
def nan_to_num(
    x: Tensor, /, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """`x` with these numbers for NaN and the infinities, which get no gradient.

    By default, an infinity becomes the finite number that is nearest to it.

    >>> tc.nan_to_num(tc.asarray([np.nan, np.inf, 2.0]), posinf=9)
    array([0., 9., 2.], dtype=float32)
    """
    dtype = checks.tensor(x)
    given = {"nan": nan, "posinf": posinf, "neginf": neginf}
    fills = {name: n if n is None else float(checks.number(n, name)) for name, n in given.items()}
    return _nan_to_num(x, **fills) if dtypes.is_float(dtype) else x


@composite
def _nan_to_num(x: Tensor, *, nan: Any, posinf: Any, neginf: Any) -> Tensor:
    largest = dtypes.limits(dtype_of(x)).max
    out = masked_fill(x, _isnan(x), 0.0 if nan is None else nan)
    out = masked_fill(out, _eq(x, math.inf), largest if posinf is None else posinf)
    return masked_fill(out, _eq(x, -math.inf), -largest if neginf is None else neginf)


def _where_type(condition: TensorType, input: Any, other: Any) -> TensorType:
    chosen = promoted_type(input, other)
    return chosen.with_shape(broadcast_shape(condition.shape, chosen.shape))


@op(
    lambda condition, input, other: np.where(condition, input, other),
    result=_where_type,
    aliases="none",
)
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
    a, b = (x if is_tensor(x) else ops.full((), x, dtype=dtype, like=condition) for x in (a, b))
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


def _masked_fill_type(x: TensorType, mask: TensorType, **_: Any) -> TensorType:
    return x.with_shape(broadcast_shape(x.shape, mask.shape))


@op(
    lambda x, mask, value: np.where(mask, np.asarray(value).astype(x.dtype), x),
    result=_masked_fill_type,
    aliases="none",
)
def masked_fill(x: Tensor, /, mask: Tensor, value: Operand) -> Tensor:
    """`x` with `value` wherever the bool `mask` holds. `x` and `mask` broadcast together.

    `value` is a number or a 0-d tensor, and takes the dtype of `x`.

    >>> tc.masked_fill(tc.asarray([1.0, 2.0]), tc.asarray([False, True]), -np.inf)
    array([  1., -inf], dtype=float32)
    """
    dtype = checks.tensor(x)
    if (found := checks.tensor(mask, "mask")) != "bool":
        raise ArgumentError(f"mask must have the dtype bool; got {found}")
    checks.tensors(input=x, mask=mask)
    checks.allocatable(shape := checks.broadcast(x.shape, mask.shape), x)
    if checks.is_number(value):
        return _masked_fill(x, mask, dtypes.convert_number(checks.number(value, "value"), dtype))
    checks.tensor(value, "value")
    checks.tensors(input=x, value=value)
    checks.shape_of(value, "value", ())
    if dtypes.is_float(dtype_of(value)) and dtype in dtypes.INTEGERS:
        # A backend may refuse a large integer, which must not happen to one that is never used.
        value = ops.where(ops.broadcast_to(mask, shape), value, 0.0)
    return _select(cast(value, dtype), x, mask)


@composite
def _masked_fill(x: Tensor, mask: Tensor, value: float) -> Tensor:
    return _select(ops.full((), value, dtype=dtype_of(x), like=x), x, mask)


def _astype_reference(x: Array, dtype: str) -> Array:
    return x.astype({"b": np.bool_, "i": np.int64, "f": np.float64}[np.dtype(dtype).kind])


@op(_astype_reference, result=like_input, aliases="first")
def astype(x: Tensor, /, dtype: DType) -> Tensor:
    """`x` in another dtype. Floats are cut towards zero, and must fit the integer type.

    >>> tc.astype(tc.asarray([1.7, -1.7]), "int64")
    array([ 1, -1])
    """
    checks.tensor(x)
    return cast(x, checks.dtype_on(backend_for(x).owner(x), dtype))


@op(lambda x: x, result=like_input, aliases="first", moves="picks")
def stop_gradient(x: Tensor, /) -> Tensor:
    """The values of `x`, through which no gradient passes.

    >>> tc.grad(lambda x: tc.mul(x, tc.stop_gradient(x)))(tc.asarray(3.0))
    array(3., dtype=float32)
    """
    checks.tensor(x)
    return _stop_gradient(x)


_stop_gradient = primitive("stop_gradient", rounds=False)
