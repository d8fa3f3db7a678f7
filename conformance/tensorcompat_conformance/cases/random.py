"""Calls of random ops whose result is certain. Unit tests check the others, by their statistics."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat.core.backend import Shape
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.generate.case import THIS_BACKEND
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


def _place(d: Draw) -> dict[str, Any]:
    return {"like": d.tensor(differentiable=False)} if d.flag() else {"backend": THIS_BACKEND}


def _empty_shape(d: Draw) -> Shape:
    return (*d.shape(max_rank=2), 0, *d.shape(max_rank=1))


def _on_backend(*args: Any, **options: Any) -> Arguments:
    return call(*args, **options, backend=THIS_BACKEND)


@cases("rand randn", FLOATS)
def floats(d: Draw) -> Arguments:
    shape = _empty_shape(d)
    return call(*(shape if d.flag() else (shape,)), **_place(d), **d.options(dtype=d.dtype))


invalid(
    "rand randn",
    lambda d: _on_backend(d.choice((2, -1), (2.0,), (10**7, 10**7))),
    lambda d: _on_backend(d.shape(), dtype=d.choice("int64", "bool", "text")),
)


@cases("rand_like randn_like")
def floats_like(d: Draw) -> Arguments:
    options = d.options(dtype=d.dtype) if d.dtype in FLOATS else {"dtype": "float32"}
    return call(d.tensor(_empty_shape(d)), **options)


invalid(
    "rand_like randn_like",
    lambda d: call(d.tensor(dtype=d.choice("int64", "bool"))),
    lambda d: call(d.tensor(), dtype="int32"),
)


@cases("randint")
def randint(d: Draw) -> Arguments:
    options = {**_place(d), **d.options(dtype=d.dtype)}
    low = d.choice(0, 1) if d.dtype == "bool" else d.choice(0, 3, -7, 2**23)
    if d.dtype == "int64" and d.one_in(4):
        low = d.choice(2**55 + 1, -(2**62))
    shape = d.shape()
    bounds = (1,) if d.one_in(4) else (low, low + (9 if 0 in shape and d.dtype != "bool" else 1))
    return call(*bounds, shape, **options) if d.flag() else call(*bounds, size=shape, **options)


invalid(
    "randint",
    lambda d: _on_backend(*d.choice((0,), (3, 3), (3, 2), (0.5, 2), (-(2**62), 2**62)), (2,)),
    lambda d: _on_backend(*d.choice((), (5,), (0, 5), (5, (-1,)), (5, (10**7, 10**7)))),
    lambda d: _on_backend(2**31 + 1, (2,), dtype=d.choice("int32", "float32", "bool")),
)


@cases("randperm")
def randperm(d: Draw) -> Arguments:
    return call(d.choice(1, 0), **_place(d), **d.options(dtype=d.dtype))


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


invalid(
    "multinomial",
    lambda d: call(d.given([1, d.choice(-1, math.nan, math.inf), 2]), d.choice(1, 2), d.flag()),
    lambda d: call(d.given([[1, 2], [0, 0]]), d.choice(1, 2), d.flag()),
    lambda d: call(d.given([1, 0, 2]), d.choice(3, 4, 0, 1.0)),
    lambda d: call(d.given(np.ones(d.choice((), (0,), (2, 0), (1, 1, 2)))), 1),
    lambda d: call(d.given([1, 2], "int64"), 1),
    lambda d: call(d.given([1, 2]), *d.choice((1, "yes"), (10**14, True))),
)
