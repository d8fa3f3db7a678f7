"""Calls of elementary functions."""

from __future__ import annotations

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import FLOATS, INTEGERS
from tensorcompat_conformance.cases.operands import (
    mismatched_shapes,
    too_large_together,
    with_extremes,
)
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call

_ANYWHERE = "sin cos tan atan sinh cosh tanh asinh sinc exp expm1 erf"
_POSITIVE = "log log1p log2 log10 sqrt rsqrt"


@cases(_ANYWHERE)
def anywhere(d: Draw) -> Arguments:
    # The op rounds an integer to float32 first, which moves a large one by many periods.
    return call(with_extremes(d).tensor(transform=np.float32 if d.dtype in INTEGERS else None))


@cases(_POSITIVE)
def mostly_positive(d: Draw) -> Arguments:
    return call(with_extremes(d).tensor(transform=None if d.one_in(4) else np.abs))


@cases("asin acos atanh")
def mostly_within_one(d: Draw) -> Arguments:
    def folded(x: Array) -> Array:
        return np.where(np.abs(x) > 1, 1 / x, x)

    inside = d.dtype in FLOATS and not d.one_in(4)
    return call(with_extremes(d).tensor(transform=folded if inside else None))


@cases("acosh")
def mostly_from_one(d: Draw) -> Arguments:
    return call(with_extremes(d).tensor(transform=None if d.one_in(4) else lambda x: np.abs(x) + 1))


@cases("atan2 logaddexp")
def of_two(d: Draw) -> Arguments:
    return call(*with_extremes(d).operands())


invalid(
    f"{_ANYWHERE} {_POSITIVE} asin acos atanh acosh",
    lambda d: call([1.0, 2.0]),
    lambda d: call(0.5),
)
invalid("atan2 logaddexp", mismatched_shapes, too_large_together, lambda d: call(d.tensor(), None))
