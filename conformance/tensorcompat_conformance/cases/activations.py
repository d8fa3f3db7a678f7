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
cases("silu hardsigmoid hardswish", FLOATS)(plain)


@cases("leaky_relu elu", FLOATS)
def with_coefficient(d: Draw) -> Arguments:
    name = "alpha" if d.op == "elu" else "negative_slope"
    return call(with_extremes(d).tensor(), **d.options(**{name: d.number(boolean=False)}))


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
invalid("relu relu6", one_bool)
invalid(
    "leaky_relu elu gelu silu hardsigmoid hardswish softplus",
    lambda d: call(d.given([1, -1], d.choice("int64", "int32", "bool"))),
)
invalid("leaky_relu elu softplus", lambda d: call(d.tensor(), d.choice(None, np.nan, 1e300)))
invalid("gelu", lambda d: call(d.tensor(), approximate=d.choice("erf", True)))
invalid("softplus", lambda d: call(d.tensor(), 0), lambda d: call(d.tensor(), threshold=None))
