"""Calls of reductions."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import FLOATS, INTEGERS
from tensorcompat_conformance.cases.shapes import high_rank
from tensorcompat_conformance.generate.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


def reduction(d: Draw, *, min_size: int = 0, several: bool = True) -> tuple[Leaf, dict[str, Any]]:
    """A tensor, and the `dim` and `keepdim` to reduce it with."""
    if d.one_in(12):
        shape, axis = d.choice(((2, d.long_size()), 1), ((d.long_size(), 2), 0))
        return d.tensor(shape), {"dim": axis}
    x = d.tensor(high_rank(d) if d.one_in(20) else d.shape(min_size=min_size))
    dim: Any = d.axes(x.ndim) if several and d.flag() else d.axis(x.ndim)
    dim = d.choice(None, ()) if several and d.one_in(12) else dim
    return x, ({} if d.one_in(5) else {"dim": dim, **d.options(keepdim=d.flag())})


def accumulator(d: Draw) -> str:
    """A `dtype` to reduce in. Casting NaN or a huge float to an integer is undefined."""
    integers = {"int32": ("int64", "int32"), "int64": ("int64",), "bool": ("int64", "int32")}
    return d.choice(*FLOATS, "bool", *integers.get(d.dtype, ()))


@cases("sum")
def total(d: Draw) -> Arguments:
    x, options = reduction(d)
    if d.one_in(5):
        options["dtype"] = accumulator(d)
    return call(x, **options)


@cases("mean", NUMERIC)
def mean(d: Draw) -> Arguments:
    x, options = reduction(d)
    if d.dtype not in FLOATS or d.one_in(5):
        options["dtype"] = d.choice(*FLOATS)
    return call(x, **options)


def in_range(d: Draw, x: Array) -> Array:
    """Whether a product that overflows or underflows on the way ends as 0, infinity or NaN depends
    on the order of its factors. Unless all pull the same way, they are brought closer to 1.
    """
    sizes = np.abs(x)
    usual = np.isfinite(x) & (x != 0)
    if usual.all() and ((sizes >= 1).all() or (sizes <= 1).all()):
        return x
    reach = np.abs(np.log(sizes[usual])).sum()
    most = 4 if d.half == "float16" else 35
    return x if reach < most else np.asarray(np.sign(x) * sizes ** (most / reach))


def without_overflow(x: Array, bits: int) -> Array:
    """Overflow of integers is undefined, so the factors beyond it become signs."""
    used = np.cumsum(np.log2(np.maximum(np.abs(x), 1))).reshape(x.shape)
    return np.where(used <= bits, x, np.sign(x))


@cases("prod")
def product(d: Draw) -> Arguments:
    x, options = reduction(d, several=False)
    if d.dtype in FLOATS:
        zeroed = d.rng.random(x.shape) < d.choice(0.0, 0.0, 0.15, 0.4)
        x = d.given(in_range(d, np.where(zeroed, 0, x.array)))
    if d.one_in(5):
        options["dtype"] = accumulator(d)
    if d.dtype in INTEGERS:
        x = d.given(without_overflow(x.array, 30 if options.get("dtype") == "int32" else 62))
    return call(x, **options)


@cases("cumsum")
def running_total(d: Draw) -> Arguments:
    x, options = reduction(d, several=False)
    dtype = accumulator(d) if d.one_in(5) else "bool"
    return call(x, options.get("dim", -1), **({} if dtype == "bool" else {"dtype": dtype}))


@cases("amax amin")
def extreme(d: Draw) -> Arguments:
    if d.one_in(12):
        return call(d.tensor((0, d.size(1))), dim=1)
    x, options = reduction(d, min_size=1)
    return call(x, **options)


@cases("any all")
def truth(d: Draw) -> Arguments:
    x, options = reduction(d)
    zeroed = d.rng.random(x.shape) < d.choice(0.0, 0.2, 0.8, 1.0)
    return call(d.given(np.where(zeroed, np.zeros_like(x.array), x.array)), **options)


def missing_axis(d: Draw) -> Arguments:
    x = d.tensor()
    return call(x, dim=d.choice(x.ndim + 1, -x.ndim - 2, 0.5, True))


def repeated_axis(d: Draw) -> Arguments:
    return call(d.tensor(d.shape(2, 2)), dim=(0, -2))


def bad_keepdim(d: Draw) -> Arguments:
    return call(d.tensor((2,)), dim=0, keepdim=d.choice(1, None))


def empty_axis(d: Draw) -> Arguments:
    return call(d.tensor((2, 0)), **d.options(dim=1))


def huge_result(d: Draw) -> Arguments:
    return call(Leaf(np.zeros((2**22, 0, 2**22), d.dtype)), dim=1)


def integral(d: Draw) -> Arguments:
    return call(d.tensor((2,), d.choice("int64", "bool"), regime="ordinary"), dim=0)


invalid("sum mean prod amax amin any all", missing_axis, repeated_axis, bad_keepdim)
invalid("sum mean prod any all", huge_result)
invalid("cumsum", missing_axis, repeated_axis, lambda d: call(d.tensor(), 0, dtype="bool"))
invalid("amax amin", empty_axis)
invalid("mean", integral)
