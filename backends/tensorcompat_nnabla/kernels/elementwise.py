"""Elementwise kernels, and those that make tensors.

Of nnabla's functions of two Variables, only `add2` on equal shapes is fast. The rest take about 100
times as long as one that takes a number, so these kernels avoid them where the result is the same.
"""

from __future__ import annotations

import math
from typing import Any

import nnabla as nn
import numpy as np

from tensorcompat.extend import ArgumentError, Function, Shape, Tensor, dtypes
from tensorcompat_nnabla import functions as F, guards, settings, tensors
from tensorcompat_nnabla.kernels.broadcasting import expanded, staged
from tensorcompat_nnabla.kernels.movement import broadcast, reshape, with_rank
from tensorcompat_nnabla.kernels.tables import KERNELS


def _constant(value: float, shape: Shape) -> Tensor:
    """Quirk: `constant` takes -0.0 for 0.0."""
    if value == 0 and math.copysign(1, value) < 0:
        return F.mul_scalar(F.constant(0, shape), -1)
    return F.constant(value, shape)


def binary(
    function: Function, with_number: Function | None = None, number_first: Function | None = None
) -> Function:
    """A kernel from nnabla's function of two Variables, and any that take a number."""

    def kernel(a: Any, b: Any) -> Tensor:
        if not isinstance(b, nn.Variable):
            return with_number(a, b) if with_number else function(a, _constant(b, a.shape))
        if not isinstance(a, nn.Variable):
            return number_first(b, a) if number_first else function(_constant(a, b.shape), b)
        rank = max(a.ndim, b.ndim)
        return function(with_rank(a, rank), with_rank(b, rank))

    return kernel


def _frozen(x: Tensor) -> Tensor:
    return F.identity(x).apply(need_grad=False)


def _sum(a: Tensor, b: Tensor) -> Tensor:
    return F.add2(*expanded(a, b))


def _difference(a: Tensor, b: Tensor) -> Tensor:
    return _sum(a, F.mul_scalar(b, -1))


def _shifted(x: Tensor, number: float) -> Tensor:
    if isinstance(number, int):
        # A rounded integer could give a sum that is small enough to pass for exact.
        tensors.require_exact(np.asarray(number))
    return F.add_scalar(x, number)


def _product(a: Tensor, b: Tensor) -> Tensor:
    # The gradient of mul_n divides by the operands, so it serves only where none will be taken.
    if a.shape == b.shape and settings.is_eager() and not (a.need_grad or b.need_grad):
        return F.mul_n(a, b)
    return F.mul2(*staged(a, b))


def _ratio(a: Tensor, b: Tensor) -> Tensor:
    a, b = staged(a, b)
    if not b.need_grad:
        return F.div2(a, b)
    # Quirk: the gradient squares the divisor, which leaves float32's range beyond 1e19 or 1e-19.
    # So the divisor gets its gradient through a factor that is exactly 1.
    usable = F.add2(
        F.where(_frozen(F.isinf(b)), F.constant(1, b.shape), b), _frozen(F.equal_scalar(b, 0))
    )
    return F.div2(F.div2(a, _frozen(b)), F.div2(usable, _frozen(usable)))


def _over_number(x: Tensor, number: float) -> Tensor:
    fraction, exponent = math.frexp(number)
    if abs(fraction) == 0.5 and abs(exponent) < 100:
        return F.mul_scalar(x, 1 / number)
    return F.div2(x, _constant(number, x.shape))


def _comparison(native: Function, with_number: Function, number_first: Function) -> Function:
    def of_variables(a: Tensor, b: Tensor) -> Tensor:
        # The difference of equal infinities is NaN, which gives the right answer only for `less`.
        if native is F.less or tensors.dtype_of(a) != "float32":
            return with_number(_difference(a, b), 0)
        return native(a, b)

    return binary(of_variables, with_number, number_first)


def _keeping_nan(out: Tensor, x: Tensor) -> Tensor:
    """Quirk: `maximum_scalar` drops NaN. This adds it back, and 0 elsewhere."""
    return F.add2(out, F.mul_scalar(F.reset_inf(x, 0), 0).apply(need_grad=False))


def rebuilt(out: Tensor) -> Tensor:
    """For the result of a function whose gradient reads that result.

    Quirk: under recompute, it is rebuilt only if the gradient of a later function reads it too.
    """
    return F.pow_scalar(out, 1) if out.recompute else out


_SAME_NAME = (
    *("log", "erf", "floor", "relu6"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"),
)
KERNELS.update({name: getattr(F, name) for name in _SAME_NAME})
KERNELS.update(
    add=binary(_sum, _shifted, _shifted),
    sub=binary(
        _difference,
        lambda x, number: _shifted(x, -number),
        lambda x, number: _shifted(F.mul_scalar(x, -1), number),
    ),
    mul=binary(_product, F.mul_scalar, F.mul_scalar),
    div=binary(_ratio, _over_number),
    eq=_comparison(F.equal, F.equal_scalar, F.equal_scalar),
    ne=_comparison(F.not_equal, F.not_equal_scalar, F.not_equal_scalar),
    lt=_comparison(F.less, F.less_scalar, F.greater_scalar),
    le=_comparison(F.less_equal, F.less_equal_scalar, F.greater_equal_scalar),
    logical_and=lambda a, b: F.greater_scalar(_sum(a, b), 1),
    logical_or=lambda a, b: F.greater_scalar(_sum(a, b), 0),
    logical_xor=lambda a, b: F.equal_scalar(_sum(a, b), 1),
    isfinite=lambda x: F.less_scalar(F.abs(x), math.inf).apply(need_grad=False),
    isnan=lambda x: F.isnan(x).apply(need_grad=False),
    isinf=lambda x: F.isinf(x).apply(need_grad=False),
    select=lambda a, b, condition: F.where(*expanded(condition, a, b)),
    exp=lambda x: rebuilt(F.exp(x)),
    tanh=lambda x: rebuilt(F.tanh(x)),
    sigmoid=lambda x: rebuilt(F.sigmoid(x)),
    square=lambda x: F.pow_scalar(x, 2),
    sqrt=lambda x: F.pow_scalar(x, 0.5),
    # Quirk: the gradient of abs is 1 at 0, where that of maximum_scalar is 0.
    abs=lambda x: _keeping_nan(F.maximum_scalar(F.abs(x), 0), x),
    relu=lambda x: _keeping_nan(F.maximum_scalar(x, 0), x),
    leaky_relu=lambda x, slope: rebuilt(F.leaky_relu(x, slope)),
    stop_gradient=F.identity,
)


@KERNELS.register("full")
def _full(like: Tensor, *, shape: Shape, value: float, dtype: str) -> Tensor:
    if dtype in dtypes.INTEGERS:
        tensors.require_exact(np.asarray(value))
    return _constant(value, shape)


def _truncated(x: Tensor) -> Tensor:
    # maximum_scalar would turn NaN into 0, and so into a valid index.
    return F.add_scalar(F.where(F.less_scalar(x, 0), F.ceil(x), F.floor(x)), 0)


@KERNELS.register("astype")
def _astype(x: Tensor, *, dtype: str) -> Tensor:
    if dtype == "bool":
        return F.not_equal_scalar(x, 0)
    # An integer may be held as -0.0, which adding 0 turns into 0.0.
    return _truncated(x) if tensors.dtype_of(x) == "float32" else F.add_scalar(x, 0)


@KERNELS.register("log1p")
def _log1p(x: Tensor) -> Tensor:
    # To the first order, the logarithm misses what the sum rounded away, over that sum.
    total = F.add_scalar(x, 1)
    missed = F.div2(_difference(x, F.add_scalar(total, -1)), total)
    return F.add2(F.log(total), F.reset_nan(missed, 0).apply(need_grad=False))


@KERNELS.register("expm1")
def _expm1(x: Tensor) -> Tensor:
    # exp(x) - 1 is sinh(x) + 2 * sinh(x / 2)**2, which cancels no digits near 0.
    near = F.maximum_scalar(F.minimum_scalar(x, 1), -1)
    bend = F.mul_scalar(F.pow_scalar(F.sinh(F.mul_scalar(near, 0.5)), 2), 2)
    is_near = F.less_scalar(F.abs(x), 0.5).apply(need_grad=False)
    return F.where(is_near, F.add2(F.sinh(near), bend), F.add_scalar(rebuilt(F.exp(x)), -1))


@KERNELS.register("atan2")
def _atan2(a: Tensor, b: Tensor) -> Tensor:
    a, b = expanded(a, b)
    # The gradient divides by the squares, which may vanish or overflow.
    size = _frozen(F.add2(F.abs(a), F.abs(b)))
    is_usable = F.logical_and(F.greater_scalar(size, 0), F.less_scalar(size, 2.0**127))
    size = _frozen(F.where(_frozen(is_usable), size, F.constant(1, size.shape)))
    a, b = F.div2(a, size), F.div2(b, size)
    # Quirk: the gradient at the origin is NaN.
    origin = _frozen(F.equal_scalar(F.add2(F.pow_scalar(a, 2), F.pow_scalar(b, 2)), 0))
    return F.atan2(*(F.where(origin, _frozen(x), x) for x in (a, b)))


def _power(a: Tensor, b: Tensor) -> Tensor:
    # Quirk: where the base is 0, gradients that should be 0 are NaN or infinite.
    a, b = expanded(a, b)
    is_zero, is_constant = _frozen(F.equal_scalar(a, 0)), _frozen(F.equal_scalar(b, 0))
    if a.need_grad:
        # The exponent times the cotangent may overflow, before it meets a power that is 0.
        lower = F.pow2(_frozen(a), F.add_scalar(_frozen(b), -1))
        is_constant = F.add2(is_constant, F.equal_scalar(F.mul2(lower, _frozen(b)), 0))
    is_flat = F.greater_scalar(F.add2(is_zero, _frozen(F.greater_equal_scalar(b, 0))), 1)
    return F.pow2(F.where(is_constant, _frozen(a), a), F.where(is_flat, _frozen(b), b))


_float_pow = binary(_power, lambda x, number: F.pow_scalar(x if number else _frozen(x), number))


@KERNELS.register("pow")
def _pow(a: Any, b: Any) -> Tensor:
    power = _float_pow(a, b)
    if not isinstance(b, nn.Variable) or tensors.dtype_of(b) == "float32":
        return power
    # A negative power of the integer 0 counts as 0.
    negative = broadcast(F.less_scalar(b, 0), power.shape)
    return F.where(negative, _truncated(F.reset_inf(power, 0)), power)


def _native_fmod(a: Tensor, b: Tensor) -> Tensor:
    # mod2 works in the dtype that its inputs are stored in, and raises if a constant has none yet.
    return F.mod2(F.mul_scalar(a, 1), F.mul_scalar(b, 1), fmod=True)


@KERNELS.register("fmod")
def _fmod(a: Tensor, b: Tensor) -> Tensor:
    is_float = tensors.dtype_of(a) == "float32"
    a, b = expanded(a, b)
    rest = _native_fmod(a, b).apply(need_grad=False)
    if not is_float:
        return rest
    # Quirk: mod2 has no gradient. Terms that are 0, and have the right slopes, give it one.
    slope = _frozen(F.round(F.div2(_difference(rest, a), b)))
    by_a, by_b = (F.reset_nan(_difference(x, _frozen(x)), 0) for x in (a, b))
    return F.add2(rest, F.add2(by_a, F.reset_nan(F.mul2(by_b, slope), 0)))


@KERNELS.register("quotient")
def _quotient(a: Tensor, b: Tensor) -> Tensor:
    a, b = expanded(a, b)
    return F.div2(_difference(a, _native_fmod(a, b)), b)


@KERNELS.register("refuse_where")
def _refuse_where(x: Tensor, bad: Tensor, *, rule: str) -> Tensor:
    if settings.is_eager() and tensors.read(bad).any():
        raise ArgumentError(rule)
    # An eager graph can be fed and run again too. Where `bad` holds, it is an index out of bounds.
    zeros = guards.guarded(reshape(bad, (bad.size,)), 0, 1, rule)
    return _sum(x, reshape(zeros, bad.shape))


@KERNELS.register("arange")
def _arange(like: Tensor, *, start: Any, end: Any, step: Any, length: int, dtype: str) -> Tensor:
    # A function, unlike the decomposition's table, survives being saved to an .nnp file.
    largest = max(length, abs(start) + abs(step) * length if dtype in dtypes.INTEGERS else 0)
    if length == 0 or largest >= tensors.EXACT_LIMIT or abs(step) * length > 1e38:
        return NotImplemented
    return F.add_scalar(F.mul_scalar(F.arange(0, length), step), start)
