"""Arithmetic on complex tensors, whose last axis holds the real and the imaginary part."""

from __future__ import annotations

import math
from collections.abc import Callable

from tensorcompat_torch.frontend.aten.formulas import as_tensor, is_exactly, length_of
from tensorcompat_torch.frontend.aten.table import (
    Operand,
    Part,
    Size,
    UntranslatableError,
    Value,
    Writer,
    translates,
    translates_both,
    translates_complex,
)

# A tensor or a number, be it real or complex.
Term = Value | Size | complex


def is_complex(x: object) -> bool:
    return x.is_complex if isinstance(x, Operand) else isinstance(x, complex)


def packed(g: Writer, x: Term, dtype: str | None = None) -> Value:
    """A tensor or a number, be it real or complex, as a complex Value."""
    dtype = dtype or g.result.dtype
    if isinstance(x, complex):
        return g.stack([as_tensor(g, part, dtype) for part in (x.real, x.imag)])
    value = as_tensor(g, x, dtype)
    return value if is_complex(x) else g.pad(g.unsqueeze(value, -1), (0, 1))


def parts(g: Writer, z: Value) -> list[Value]:
    return g.items(g.unbind(z, -1), 2)


def joined(g: Writer, real: Value, imaginary: Value) -> Value:
    return g.stack([real, imaginary], -1)


def conjugate(g: Writer, z: Value) -> Value:
    real, imaginary = parts(g, z)
    return joined(g, real, -imaginary)


def product(
    g: Writer, z: Value, other: Value, times: Callable[[Value, Value], Value] | None = None
) -> Value:
    """`times` is any function that is linear in both its arguments."""
    (a, b), (c, d), times = parts(g, z), parts(g, other), times or g.mul
    return joined(g, times(a, c) - times(b, d), times(a, d) + times(b, c))


def unit(g: Writer, angle: Value) -> Value:
    return joined(g, g.cos(angle), g.sin(angle))


def _factor(g: Writer, x: Term) -> Term:
    """A real tensor or number, ready to scale both parts."""
    return g.unsqueeze(g.cast(x), -1) if isinstance(x, Value) else x


def _quotient(g: Writer, z: Value, other: Value) -> Value:
    size = g.unsqueeze(length_of(g, other), -1)
    return product(g, z, conjugate(g, other / size)) / size


def _phase(g: Writer, z: Value) -> Value:
    real, imaginary = parts(g, z)
    return g.atan2(imaginary, real)


def _exponential(g: Writer, z: Value) -> Value:
    real, imaginary = parts(g, z)
    return unit(g, imaginary) * g.unsqueeze(g.exp(real), -1)


def _logarithm(g: Writer, z: Value) -> Value:
    return joined(g, g.log(length_of(g, z)), _phase(g, z))


@translates_complex("view_as_real", "view_as_complex")
def _reinterpreted(g: Writer, x: Operand) -> Value:
    return x


@translates_complex("real")
def _real(g: Writer, z: Operand) -> Value:
    return Part(g.getitem(z, (..., 0)), (..., 0))


@translates_complex("imag")
def _imag(g: Writer, z: Operand) -> Value:
    return Part(g.getitem(z, (..., 1)), (..., 1))


@translates_complex("complex")
def _complex(g: Writer, real: Operand, imaginary: Operand) -> Value:
    shape = g.result.shape
    both = [x if x.shape == shape else g.broadcast_to(x, shape) for x in (real, imaginary)]
    return joined(g, *both)


@translates_complex("polar")
def _polar(g: Writer, size: Operand, angle: Operand) -> Value:
    """PyTorch takes the gradient along the result's own direction, which at 0 is none."""
    frozen = g.stop_gradient(size)
    radius = frozen + (size - frozen) * g.sign(frozen)
    return unit(g, angle) * g.unsqueeze(radius, -1)


@translates_both("conj", "_conj", "conj_physical", "_conj_physical")
def _conj(g: Writer, z: Operand) -> Value:
    return conjugate(g, z) if z.is_complex else z


@translates_complex("abs", "absolute")
def _abs(g: Writer, z: Operand) -> Value:
    return length_of(g, z)


@translates_complex("angle")
def _angle(g: Writer, z: Operand) -> Value:
    return _phase(g, z)


@translates("angle")
def _real_angle(g: Writer, x: Operand) -> Value:
    angle = g.astype(g.lt(x, 0), g.result.dtype) * math.pi
    return g.masked_fill(angle, g.isnan(x), math.nan)


@translates_complex("sgn")
def _sgn(g: Writer, z: Operand) -> Value:
    size = g.unsqueeze(length_of(g, z), -1)
    vanishes = g.eq(size, 0)
    return g.where(vanishes, 0.0, z / g.where(vanishes, 1.0, size))


@translates_complex("neg", "negative")
def _neg(g: Writer, z: Operand) -> Value:
    return -z


def _term(g: Writer, x: Term, alpha: Term) -> Value:
    return packed(g, x) if is_exactly(alpha, 1) else product(g, packed(g, x), packed(g, alpha))


@translates_complex("add")
def _add(g: Writer, x: Term, other: Term, alpha: Term = 1) -> Value:
    return packed(g, x) + _term(g, other, alpha)


@translates_complex("sub", "subtract")
def _sub(g: Writer, x: Term, other: Term, alpha: Term = 1) -> Value:
    return packed(g, x) - _term(g, other, alpha)


@translates_complex("rsub")
def _rsub(g: Writer, x: Term, other: Term, alpha: Term = 1) -> Value:
    return _sub(g, other, x, alpha)


@translates_complex("mul", "multiply")
def _mul(g: Writer, x: Term, other: Term) -> Value:
    if is_complex(x) and is_complex(other):
        return product(g, packed(g, x), packed(g, other))
    z, real = (x, other) if is_complex(x) else (other, x)
    return g.mul(packed(g, z), _factor(g, real))


@translates_complex("div", "divide", "true_divide")
def _div(g: Writer, x: Term, other: Term, rounding_mode: None = None) -> Value:
    if is_complex(other):
        return _quotient(g, packed(g, x), packed(g, other))
    return g.div(packed(g, x), _factor(g, other))


@translates_complex("reciprocal")
def _reciprocal(g: Writer, z: Operand) -> Value:
    return _div(g, 1, z)


@translates_complex("square")
def _square(g: Writer, z: Operand) -> Value:
    return product(g, z, z)


@translates_complex("exp")
def _exp(g: Writer, z: Operand) -> Value:
    return _exponential(g, z)


@translates_complex("log")
def _log(g: Writer, z: Operand) -> Value:
    return _logarithm(g, z)


@translates_complex("sqrt")
def _sqrt(g: Writer, z: Operand) -> Value:
    return _pow(g, z, 0.5)


@translates_complex("pow")
def _pow(g: Writer, z: Term, exponent: Term) -> Value:
    base = packed(g, z)
    if is_exactly(exponent, 1):
        return base
    if is_exactly(exponent, 2):
        return product(g, base, base)
    if is_complex(exponent):
        return _exponential(g, product(g, _logarithm(g, base), packed(g, exponent)))
    power = g.cast(exponent) if isinstance(exponent, Value) else exponent
    return unit(g, g.mul(_phase(g, base), power)) * g.unsqueeze(
        g.pow(length_of(g, base), power), -1
    )


@translates_complex("where.self", "where.Scalar", "where.ScalarSelf", "where.ScalarOther")
def _where(g: Writer, condition: Operand, x: Term, other: Term) -> Value:
    return g.where(g.unsqueeze(condition, -1), packed(g, x), packed(g, other))


@translates_complex("masked_fill")
def _masked_fill(g: Writer, z: Operand, mask: Operand, value: Term) -> Value:
    return _where(g, mask, value, z)


@translates_complex("eq")
def _eq(g: Writer, x: Operand, other: Term) -> Value:
    floats = {v.dtype for v in (x, other) if isinstance(v, Operand)}
    dtype = "float64" if "float64" in floats else "float32"
    return g.all(g.eq(packed(g, x, dtype), packed(g, other, dtype)), -1)


@translates_complex("ne")
def _ne(g: Writer, x: Operand, other: Term) -> Value:
    return g.logical_not(_eq(g, x, other))


@translates_complex("isnan")
def _isnan(g: Writer, z: Operand) -> Value:
    return g.any(g.isnan(z), -1)


@translates_complex("isfinite")
def _isfinite(g: Writer, z: Operand) -> Value:
    return g.all(g.isfinite(z), -1)


@translates_complex("matmul", "mm", "bmm", "mv", "dot")
def _matmul(g: Writer, z: Operand, other: Operand) -> Value:
    return product(g, z, other, g.matmul)


@translates_complex("outer")
def _outer(g: Writer, x: Operand, other: Operand) -> Value:
    return product(g, g.unsqueeze(packed(g, x), 1), packed(g, other))


@translates_complex("einsum")
def _einsum(g: Writer, equation: str, operands: list[Operand], *, path: object) -> Value:
    if len(operands) > 4:
        raise UntranslatableError("it has more than four complex operands")

    def expanded(chosen: list[Value], rest: list[Operand]) -> Value:
        if not rest:
            return packed(g, g.einsum(equation, *chosen))
        if not rest[0].is_complex:
            return expanded([*chosen, rest[0]], rest[1:])
        plain, turned = (expanded([*chosen, part], rest[1:]) for part in parts(g, rest[0]))
        return _plus_i_times(g, plain, turned)

    return expanded([], operands)


def _plus_i_times(g: Writer, z: Value, other: Value) -> Value:
    (a, b), (c, d) = parts(g, z), parts(g, other)
    return joined(g, a - d, b + c)
