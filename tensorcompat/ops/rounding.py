"""Rounding, remainders and bounds."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Function, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite, composite_with, primitive
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.operands import (
    Operand,
    as_tensors,
    cast,
    dtype_of,
    is_tensor,
    promoted,
    refuse_bool,
)
from tensorcompat.ops.result_types import broadcast, like_input, promoted_type

__all__ = [
    "ceil",
    "clamp",
    "floor",
    "floor_divide",
    "fmod",
    "maximum",
    "minimum",
    "remainder",
    "round",
    "trunc",
]


def _is_whole(x: Tensor) -> bool:
    dtype = checks.tensor(x)
    refuse_bool(dtype)
    return not dtypes.is_float(dtype)


@op(lambda x: np.floor(x) if x.dtype.kind == "f" else x, result=like_input, aliases="first")
def floor(x: Tensor, /) -> Tensor:
    """Rounds down. The gradient is 0.

    >>> tc.floor(tc.asarray([1.5, -1.5]))
    array([ 1., -2.], dtype=float32)
    """
    return x if _is_whole(x) else _floor(x)


_floor = primitive("floor", rounds=False)


@op(lambda x: np.ceil(x) if x.dtype.kind == "f" else x, result=like_input, aliases="first")
def ceil(x: Tensor, /) -> Tensor:
    """Rounds up. The gradient is 0.

    >>> tc.ceil(tc.asarray([1.5, -1.5]))
    array([ 2., -1.], dtype=float32)
    """
    return x if _is_whole(x) else _ceil(x)


@composite
def _ceil(x: Tensor) -> Tensor:
    return ops.neg(_floor(ops.neg(x)))


@op(lambda x: np.trunc(x) if x.dtype.kind == "f" else x, result=like_input, aliases="first")
def trunc(x: Tensor, /) -> Tensor:
    """Rounds towards zero. The gradient is 0.

    >>> tc.trunc(tc.asarray([1.5, -1.5]))
    array([ 1., -1.], dtype=float32)
    """
    return x if _is_whole(x) else _trunc(x)


@composite
def _trunc(x: Tensor) -> Tensor:
    return ops.where(ops.lt(x, 0), _ceil(x), _floor(x))


def _round_reference(x: Array, decimals: int = 0) -> Array:
    if x.dtype.kind != "f":
        return x
    rounded = np.round(x, decimals)
    return np.where(np.isinf(rounded) & (decimals > 0), x, rounded)


@op(_round_reference, result=like_input, aliases="first")
def round(x: Tensor, /, *, decimals: int = 0) -> Tensor:
    """Rounds to `decimals` places, and a half to the even neighbour. The gradient is 0.

    As in PyTorch, `x` is first scaled in its own dtype, so a value within rounding error of a half
    may go either way. Integers take no negative `decimals`.

    >>> tc.round(tc.asarray([0.5, 1.5, -2.7]))
    array([ 0.,  2., -3.], dtype=float32)
    """
    whole = _is_whole(x)
    decimals = checks.integer(decimals, "decimals", minimum=0 if whole else None)
    if whole:
        return x
    limit = 308 if dtype_of(x) == "float64" else 38
    if not -limit <= decimals <= limit:
        raise ArgumentError(
            f"decimals must be from {-limit} to {limit} for the dtype {dtype_of(x)}; got {decimals}"
        )
    if decimals == 0:
        return _round(x)
    wide = cast(x, "float32") if dtype_of(x) in dtypes.HALVES else x
    if decimals < 0:
        rounded = ops.mul(_round(ops.div(wide, 10.0**-decimals)), 10.0**-decimals)
    else:
        rounded = ops.div(_round(ops.mul(wide, 10.0**decimals)), 10.0**decimals)
        # A value that overflows when it is scaled has no such decimals to lose.
        rounded = ops.where(ops.isinf(rounded), ops.stop_gradient(wide), rounded)
    return cast(rounded, dtype_of(x))


@composite
def _round(x: Tensor) -> Tensor:
    below = _floor(x)
    fraction = ops.sub(x, below)
    odd = ops.ne(ops.mul(_floor(ops.mul(below, 0.5)), 2.0), below)
    return ops.where(ops.where(odd, ops.ge(fraction, 0.5), ops.gt(fraction, 0.5)), _ceil(x), below)


# fmod(a, b): the remainder that has the sign of `a`. Both are tensors. Integers divide safely.
_fmod = primitive(
    "fmod",
    lambda g, out, a, b: g,
    lambda g, out, a, b: ops.neg(ops.mul(g, _round(ops.div(ops.sub(a, out), b)))),
    rounds=False,
)

# quotient(a, b): integer tensors that divide safely, cut towards zero.
_quotient = primitive("quotient")


@composite_with(None, None)
def _refuse_where(x: Tensor, bad: Tensor, *, rule: str) -> Tensor:
    """The integers `x`, unless `bad` holds anywhere. A static graph checks it when it runs."""
    if backend_for(bad).to_numpy([bad])[0].any():
        raise ArgumentError(rule)
    return x


_NONZERO = "other must not be 0 in a division of integers"


def _division_operands(x: Operand, other: Operand, *, quotient: bool) -> list[Tensor]:
    """Tensors that are safe to divide. A division of integers can end the process."""
    (a, b), dtype = promoted(input=x, other=other)
    refuse_bool(dtype)
    if dtypes.is_float(dtype):
        return as_tensors(a, b)
    if not is_tensor(b) and b == 0:
        raise ArgumentError(_NONZERO)
    is_safe = not is_tensor(b) and b != -1
    a, b = as_tensors(a, b)
    if is_safe or any(size == 0 for size in (*a.shape, *b.shape)):
        return [a, b]
    b = _refuse_where(b, ops.eq(b, 0), rule=_NONZERO)
    if not quotient:
        # The remainder is the same, and the lowest integer cannot overflow.
        return [a, ops.where(ops.eq(b, -1), 1, b)]
    lowest = -(2 ** (8 * dtypes.item_size(dtype) - 1))
    overflows = ops.logical_and(ops.eq(a, lowest), ops.eq(b, -1))
    return [a, _refuse_where(b, overflows, rule=f"{lowest} divided by -1 does not fit in {dtype}")]


def _overshoots(rest: Tensor, b: Tensor) -> Tensor:
    """Where a quotient that was cut towards zero lies above its floor."""
    return ops.where(ops.lt(b, 0), ops.gt(rest, 0), ops.lt(rest, 0))


def rounded_quotient(x: Operand, other: Operand, *, down: bool) -> Tensor:
    a, b = _division_operands(x, other, quotient=True)
    return _floor_divide(a, b) if down else _trunc_divide(a, b)


@op(lambda x, other: np.floor_divide(x, other), result=broadcast, aliases="none")
def floor_divide(x: Operand, /, other: Operand) -> Tensor:
    """`x // other`, as in Python. The gradient is 0.

    For integers, a divisor of 0 is refused, and so is a quotient that overflows.

    >>> tc.floor_divide(tc.asarray([7, -7]), 2)
    array([ 3, -4])
    """
    return rounded_quotient(x, other, down=True)


@composite
def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    rest = _fmod(a, b)
    excess = cast(_overshoots(rest, b), dtype_of(a))
    if not dtypes.is_float(dtype_of(a)):
        return ops.sub(_quotient(a, b), excess)
    # `floor(a / b)` is too high where the quotient rounds up to an integer, as in 1 / 0.1.
    multiple = ops.stop_gradient(ops.where(ops.eq(b, 0), a, ops.sub(a, rest)))
    return _round(ops.sub(ops.div(multiple, ops.stop_gradient(b)), excess))


@composite
def _trunc_divide(a: Tensor, b: Tensor) -> Tensor:
    if not dtypes.is_float(dtype_of(a)):
        return _quotient(a, b)
    return _trunc(ops.div(ops.stop_gradient(a), ops.stop_gradient(b)))


@op(lambda x, other: np.fmod(x, other), result=broadcast, aliases="none")
def fmod(x: Operand, /, other: Operand) -> Tensor:
    """The remainder that has the sign of `x`, as in C. It has the limits of `remainder`.

    >>> tc.fmod(tc.asarray([7, -7]), 3)
    array([ 1, -1])
    """
    return _fmod(*_division_operands(x, other, quotient=False))


@op(lambda x, other: np.remainder(x, other), result=broadcast, aliases="none")
def remainder(x: Operand, /, other: Operand) -> Tensor:
    """`x % other`, as in Python: it has the sign of `other`. For integers, that must not be 0.

    It is undefined where `x / other` overflows, since PyTorch's kernels disagree there.

    >>> tc.remainder(tc.asarray([7, -7]), 3)
    array([1, 2])
    """
    return _remainder(*_division_operands(x, other, quotient=False))


@composite_with(
    lambda g, out, a, b: g, lambda g, out, a, b: ops.neg(ops.mul(g, _floor_divide(a, b)))
)
def _remainder(a: Tensor, b: Tensor) -> Tensor:
    rest = _fmod(a, b)
    return ops.add(rest, ops.where(_overshoots(rest, b), b, 0))


@op(lambda x, other: np.maximum(x, other), result=broadcast, aliases="none")
def maximum(x: Operand, /, other: Operand) -> Tensor:
    """The larger of the two, or NaN if either is. At a tie each gets half of the gradient.

    >>> tc.maximum(tc.asarray([1, 4]), tc.asarray([3, 2]))
    array([3, 4])
    """
    operands, _ = promoted(input=x, other=other)
    return _maximum(*as_tensors(*operands))


@op(lambda x, other: np.minimum(x, other), result=broadcast, aliases="none")
def minimum(x: Operand, /, other: Operand) -> Tensor:
    """The smaller of the two, or NaN if either is. At a tie each gets half of the gradient.

    >>> tc.minimum(tc.asarray([1, 4]), tc.asarray([3, 2]))
    array([1, 2])
    """
    operands, _ = promoted(input=x, other=other)
    return _minimum(*as_tensors(*operands))


def _share(g: Tensor, a: Tensor, b: Tensor, loses: Tensor) -> Tensor:
    return ops.where(loses, 0.0, ops.where(ops.eq(a, b), ops.mul(g, 0.5), g))


def _replaced(x: Tensor, other: Operand, loses: Function) -> Tensor:
    """`x`, but `other` where `loses(x, other)` holds or `other` is NaN."""
    if not is_tensor(other):
        return ops.where(loses(x, other), other, x) if other == other else ops.add(x, other)
    return ops.where(ops.logical_or(loses(x, other), ops.isnan(other)), other, x)


def _winner(a: Tensor, b: Tensor, loses: Function) -> Tensor:
    winner = _replaced(a, b, loses)
    if not dtypes.is_float(dtype_of(a)):
        return winner
    # The mean makes a framework's own backward pass split the gradient too.
    return ops.where(ops.eq(a, b), ops.add(ops.mul(a, 0.5), ops.mul(b, 0.5)), winner)


@composite_with(
    lambda g, out, a, b: _share(g, a, b, ops.lt(a, b)),
    lambda g, out, a, b: _share(g, a, b, ops.lt(b, a)),
)
def _maximum(a: Tensor, b: Tensor) -> Tensor:
    return _winner(a, b, ops.lt)


@composite_with(
    lambda g, out, a, b: _share(g, a, b, ops.gt(a, b)),
    lambda g, out, a, b: _share(g, a, b, ops.gt(b, a)),
)
def _minimum(a: Tensor, b: Tensor) -> Tensor:
    return _winner(a, b, ops.gt)


def _clamp_reference(x: Array, min: Operand = None, max: Operand = None) -> Array:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def _clamp_type(x: TensorType, min: Any, max: Any) -> TensorType:
    return promoted_type(x, min, max)


@op(_clamp_reference, result=_clamp_type, aliases="none")
def clamp(x: Tensor, /, min: Operand = None, max: Operand = None) -> Tensor:
    """`x` held between bounds, which are numbers or tensors. If they cross, `max` wins.

    An element that lies on a bound keeps its gradient.

    >>> tc.clamp(tc.asarray([-2, 1, 5]), 0, 3)
    array([0, 1, 3])
    """
    checks.tensor(x)
    bounds = {name: bound for name, bound in (("min", min), ("max", max)) if bound is not None}
    if not bounds:
        raise ArgumentError("min or max must be given; got neither")
    operands, dtype = promoted(input=x, **bounds)
    refuse_bool(dtype)
    if any(is_tensor(bound) for bound in operands[1:]):
        operands = as_tensors(*operands)
    low, high = None if min is None else operands[1], None if max is None else operands[-1]
    return _clamp(operands[0], low, high)


@composite
def _clamp(x: Tensor, low: Operand, high: Operand) -> Tensor:
    """Each bound may be None. If there are two, both are numbers or both are tensors."""
    if is_tensor(low) and is_tensor(high):
        # As in PyTorch, a lower bound that equals the upper one gets no gradient.
        low = ops.where(ops.lt(low, high), low, ops.stop_gradient(low))
    x = x if low is None else _replaced(x, low, ops.lt)
    return x if high is None else _replaced(x, high, ops.gt)
