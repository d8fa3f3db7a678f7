"""Calls of random ops: those whose result is certain, and those that draw many numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat.core.backend import Shape
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.generate.case import THIS_BACKEND
from tensorcompat_conformance.generate.catalog import cases, invalid, random_cases
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


def _place(d: Draw) -> dict[str, Any]:
    return {"like": d.tensor(differentiable=False)} if d.flag() else {"backend": THIS_BACKEND}


def _empty_shape(d: Draw) -> Shape:
    return (*d.shape(max_rank=2), 0, *d.shape(max_rank=1))


def many(d: Draw) -> Shape:
    """A shape with enough draws to show a probability that is off by 0.015."""
    return d.choice((2**14,), (128, 128), (3, 5, 1093), (4, 16, 16, 16))


def _on_backend(*args: Any, **options: Any) -> Arguments:
    return call(*args, **options, backend=THIS_BACKEND)


@cases("rand randn", FLOATS)
def floats(d: Draw) -> Arguments:
    shape = _empty_shape(d)
    return call(*(shape if d.flag() else (shape,)), **_place(d), **d.options(dtype=d.dtype))


@random_cases("rand randn")
def many_floats(d: Draw) -> Arguments:
    return call(many(d), **_place(d), dtype=d.dtype)


invalid(
    "rand randn",
    lambda d: _on_backend(d.choice((2, -1), (2.0,), (10**7, 10**7))),
    lambda d: _on_backend(d.shape(), dtype=d.choice("int64", "bool", "text")),
)


@cases("rand_like randn_like")
def floats_like(d: Draw) -> Arguments:
    options = d.options(dtype=d.dtype) if d.dtype in FLOATS else {"dtype": "float32"}
    return call(d.tensor(_empty_shape(d)), **options)


@random_cases("rand_like randn_like")
def many_floats_like(d: Draw) -> Arguments:
    return call(d.given(np.zeros(many(d))))


invalid(
    "rand_like randn_like",
    lambda d: call(d.tensor(dtype=d.choice("int64", "bool"))),
    lambda d: call(d.tensor(), dtype="int32"),
)


@cases("randint")
def randint(d: Draw) -> Arguments:
    options = {**_place(d), **d.options(dtype=d.dtype)}
    low = d.choice(0, 1) if d.dtype == "bool" else d.choice(0, 3, -7, 2**7 if d.half else 2**23)
    if d.dtype == "int64" and d.one_in(4):
        low = d.choice(2**55 + 1, -(2**62))
    shape = d.shape()
    bounds = (1,) if d.one_in(4) else (low, low + (9 if 0 in shape and d.dtype != "bool" else 1))
    return call(*bounds, shape, **options) if d.flag() else call(*bounds, size=shape, **options)


@random_cases("randint")
def many_integers(d: Draw) -> Arguments:
    """A range that does not divide a power of 2 shows a draw that takes a remainder of few bits."""
    low = d.choice(0, 3, -7)
    count = d.choice(7, 3 * 2**22, 3 * 2**22, 3 * 2 ** (30 if d.dtype == "int64" else 29))
    return call(low, low + count, many(d), **_place(d), dtype=d.dtype)


invalid(
    "randint",
    lambda d: _on_backend(*d.choice((0,), (3, 3), (3, 2), (0.5, 2), (-(2**62), 2**62)), (2,)),
    lambda d: _on_backend(*d.choice((), (5,), (0, 5), (5, (-1,)), (5, (10**7, 10**7)))),
    lambda d: _on_backend(2**31 + 1, (2,), dtype=d.choice("int32", "float32", "bool")),
)


@cases("randperm")
def randperm(d: Draw) -> Arguments:
    return call(d.choice(1, 0), **_place(d), **d.options(dtype=d.dtype))


@random_cases("randperm")
def long_permutation(d: Draw) -> Arguments:
    return call(d.choice(2048, 1500), **_place(d), dtype=d.dtype)


invalid(
    "randperm",
    lambda d: _on_backend(d.choice(-1, 2.0, None, 10**14)),
    lambda d: _on_backend(2**24 + 2, dtype=d.choice("float32", "bool")),
)


@cases("multinomial", FLOATS)
def multinomial(d: Draw) -> Arguments:
    """Each row has one positive weight."""
    rows, classes = d.shape(max_rank=1), d.long_size() if d.one_in(15) else d.size(1)
    is_chosen = np.arange(classes) == d.rng.integers(0, classes, (*rows, 1))
    x = d.tensor(
        is_chosen.shape,
        transform=lambda x: is_chosen * np.where(np.isfinite(x) & (x != 0), np.abs(x), 1),
    )
    return call(x, d.size(1), replacement=True) if d.flag() else call(x, 1)


@random_cases("multinomial")
def many_samples(d: Draw) -> Arguments:
    replacement = d.flag()
    rows, count = (
        d.choice(((), 2**13), ((4,), 2**11)) if replacement else ((2**11,), d.integer(1, 4))
    )
    weights = d.rng.permuted(np.broadcast_to([0, 0.25, 1, 1, 2, 5], (*rows, 6)), axis=-1)
    return call(d.given(weights), count, replacement)


invalid(
    "multinomial",
    lambda d: call(d.given([1, d.choice(-1, math.nan, math.inf), 2]), d.choice(1, 2), d.flag()),
    lambda d: call(d.given([[1, 2], [0, 0]]), d.choice(1, 2), d.flag()),
    lambda d: call(d.given([1, 0, 2]), d.choice(3, 4, 0, 1.0)),
    lambda d: call(d.given(np.ones(d.choice((), (0,), (2, 0), (1, 1, 2)))), 1),
    lambda d: call(d.given([1, 2], "int64"), 1),
    lambda d: call(d.given([1, 2]), *d.choice((1, "yes"), (10**14, True))),
)
