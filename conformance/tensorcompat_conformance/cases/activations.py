"""Calls of activation functions."""

from __future__ import annotations

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases.operands import one_bool, with_extremes
from tensorcompat_conformance.generate.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


def plain(d: Draw) -> Arguments:
    return call(with_extremes(d).tensor())


cases("sigmoid")(plain)
cases("relu relu6", NUMERIC)(plain)
cases("silu hardsigmoid hardswish mish selu", FLOATS)(plain)


@cases("leaky_relu elu", FLOATS)
def with_coefficient(d: Draw) -> Arguments:
    name = "alpha" if d.op == "elu" else "negative_slope"
    return call(with_extremes(d).tensor(), **d.options(**{name: d.number(boolean=False)}))


@cases("hardtanh", NUMERIC)
def hardtanh(d: Draw) -> Arguments:
    x = with_extremes(d).tensor()
    if d.one_in(3):
        return call(x, **d.options(min_val=-3, max_val=0.5))
    endless = (np.inf, -np.inf, 1e300, -1e300) if d.dtype in FLOATS else (2**20,)
    return call(x, *sorted([d.number(), d.choice(*endless) if d.one_in(5) else d.number()]))


@cases("prelu", FLOATS)
def prelu(d: Draw) -> Arguments:
    if d.one_in(15):
        return call(d.tensor((d.long_size() // 4, 2, 2)), d.tensor((d.choice(1, 2),)))
    x = with_extremes(d).tensor()
    if x.shape in ((), (1,)) and d.flag():
        return call(x, x)
    return call(x, d.tensor(d.choice(x.shape[1:2], x.shape[1:2], (1,), ())))


@cases("gelu", FLOATS)
def gelu(d: Draw) -> Arguments:
    def without_infinity(x: Array) -> Array:
        # PyTorch's exact form gives inf for it in one kernel, and NaN in another.
        return np.where(x == np.inf, 9, x)

    if d.flag():
        return call(with_extremes(d).tensor(), approximate="tanh")
    return call(
        with_extremes(d).tensor(transform=without_infinity), **d.options(approximate="none")
    )


@cases("softplus", FLOATS)
def softplus(d: Draw) -> Arguments:
    beta, threshold = d.choice(1, 2, 0.5, -1.0, 0.3, 10), d.choice(20, 1, 0.0, -2, 200, np.inf)
    return call(with_extremes(d).tensor(), **d.options(beta=beta, threshold=threshold))


invalid("sigmoid", lambda d: call(0.5))
invalid("relu relu6 hardtanh", one_bool)
invalid(
    "hardtanh",
    lambda d: call(d.tensor(), d.choice(2, np.nan, None)),
    lambda d: call(d.given([1], "int32"), max_val=d.choice(np.inf, 2**40)),
)
invalid(
    "prelu",
    lambda d: call(d.tensor((2, 3, 4)), d.tensor(d.choice((2,), (4,), (0,), (1, 1), (3, 1)))),
    lambda d: call(d.tensor((3,)), d.choice(d.tensor((3,)), 0.25, None)),
    lambda d: call(d.given([1, -1], "int64"), d.given([2], d.choice("int64", "float32"))),
)
invalid(
    "leaky_relu elu gelu silu hardsigmoid hardswish softplus mish selu",
    lambda d: call(d.given([1, -1], d.choice("int64", "int32", "bool"))),
)
invalid("leaky_relu elu softplus", lambda d: call(d.tensor(), d.choice(None, np.nan, 1e300)))
invalid("gelu", lambda d: call(d.tensor(), approximate=d.choice("erf", True)))
invalid("softplus", lambda d: call(d.tensor(), 0), lambda d: call(d.tensor(), threshold=None))
