"""Functions that make a Variable, and those that write to one."""

from __future__ import annotations

import math

from tensorcompat.porting.frontend import UntranslatableError, Value, symbolic
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates
from tensorcompat_nnabla.frontend.translations.arithmetic import straight_through

translates("Constant")(lambda g, val, shape: g.full(tuple(shape), val, dtype="float32"))
translates("Linspace")(lambda g, start, stop, num: g.linspace(start, stop, num, dtype="float32"))


@translates("Arange")
def _arange(g: Writer, *, start: float, stop: float, step: float) -> Value:
    count, numbers = g.result.shape[0], (start, stop, step)
    first, last, stride = whole = [*map(math.floor, numbers)]
    if not symbolic.always_equal([symbolic.apply("float", n) for n in whole], numbers):
        symbolic.specialized(numbers)  # With fractions, float32's rounding decides the length.
    elif symbolic.variables_in(numbers):
        count = -((first - last) // stride)
    counted = g.arange(count, dtype="float32")
    return counted if symbolic.always_equal((start, step), (0, 1)) else counted * step + start


@translates("EyeLike", takes=[Kind.FIXED])
def _eye_like(g: Writer, x: Operand, *, k: int) -> Value:
    return g.tril(g.triu(g.ones(g.sizes(x, (0, 1))), k), k)


@translates("Assign", takes=[Kind.FLOAT, Kind.FIXED])
def _assign(g: Writer, target: Operand, source: Operand) -> Value:
    """nnabla sends the gradient to the target."""
    g.assign(target, source)
    return source if target.weight else straight_through(source, target)


@translates("Sink")
def _sink(g: Writer, *inputs: Operand, one_input_grad: bool) -> Value:
    if any(x.is_tracked for x in inputs):
        raise UntranslatableError("its result has no value; return its inputs in a tuple")
    return g.zeros(())
