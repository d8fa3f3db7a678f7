"""Arithmetic and mathematical functions, element by element."""

from __future__ import annotations

import functools

from tensorcompat.porting.frontend import UntranslatableError, Value, always_equal
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates

_SAME = {
    **{name: name.lower() for name in ("Exp", "Log", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Erf")},
    **{name: name.lower() for name in ("ASin", "ACos", "ATan", "ATan2", "ASinh", "ACosh", "ATanh")},
    "Add2": "add",
    "BcAdd2": "add",
    "Sub2": "sub",
    "Mul2": "mul",
    "Div2": "div",
    "Pow2": "pow",
}


def _call(op: str, g: Writer, *operands: Operand, inplace: bool = False) -> Value:
    return g.call(op, *operands)


for _name, _op in _SAME.items():
    translates(_name)(functools.partial(_call, _op))

translates("AddN")(lambda g, *terms: functools.reduce(g.add, terms))
translates("MulN")(lambda g, *factors: functools.reduce(g.mul, factors))
translates("AddScalar")(lambda g, x, val, inplace: x + val)
translates("MulScalar")(lambda g, x, val, inplace: x * val)
translates("PowScalar")(
    lambda g, x, val, inplace: g.sqrt(x) if always_equal(val, 0.5) else g.pow(x, val)
)
translates("RSubScalar")(lambda g, x, val: g.neg(x) + val)
translates("RDivScalar")(lambda g, x, val: g.reciprocal(x) * val)
translates("RPowScalar")(lambda g, x, val: g.pow(g.full((), val), x))

# These select, so that ties and NaN go the way that they do in nnabla.
translates("Maximum2")(lambda g, a, b: g.where(g.gt(a, b), a, b))
translates("Minimum2")(lambda g, a, b: g.where(g.lt(a, b), a, b))
translates("MaximumScalar")(lambda g, x, val: g.where(g.gt(x, val), x, val))
translates("MinimumScalar")(lambda g, x, val: g.where(g.lt(x, val), x, val))

translates("Floor")(lambda g, x: straight_through(g.floor(x), x))
translates("Ceil")(lambda g, x: straight_through(g.ceil(x), x))
translates("Round")(lambda g, x: straight_through(g.rounded_away(x), x))


@translates("Abs")
def absolute(g: Writer, x: Value) -> Value:
    """Its gradient at 0 is 1."""
    return g.negated_where(g.lt(x, 0.0), x)


@translates("Sign")
def _sign(g: Writer, x: Operand, *, alpha: float) -> Value:
    return straight_through(signs(g, x, alpha), x)


@translates("Mod2", takes=[Kind.FIXED])
def _mod(g: Writer, a: Operand, b: Operand, *, fmod: bool) -> Value:
    if not fmod:
        raise UntranslatableError("without fmod, what it does depends on how its inputs are stored")
    return g.fmod(a, b)


def signs(g: Writer, x: Value, at_zero: float) -> Value:
    return g.masked_fill(g.sign(x), g.eq(x, 0.0), at_zero)


def straight_through(value: Value, x: Operand, surrogate: Value | None = None) -> Value:
    """`value`, with the gradient of `x`, or of a `surrogate` that is made from `x`."""
    if not x.is_tracked:
        return value
    return x.builder.with_gradient_of(value, x if surrogate is None else surrogate)
