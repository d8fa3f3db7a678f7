"""Calls that make tensors."""

from __future__ import annotations

from typing import Any

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.generate.case import THIS_BACKEND
from tensorcompat_conformance.generate.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


def _place(d: Draw) -> dict[str, Any]:
    return {"like": d.tensor(differentiable=False)} if d.flag() else {"backend": THIS_BACKEND}


@cases("zeros ones")
def constant(d: Draw) -> Arguments:
    shape = d.shape()
    sizes = shape if shape and d.flag() else (shape,)
    return call(*sizes, **_place(d), **d.options(dtype=d.dtype))


@cases("full")
def full(d: Draw) -> Arguments:
    return call(d.shape(), d.number(), **_place(d), **d.options(dtype=d.dtype))


@cases("zeros_like ones_like full_like")
def like(d: Draw) -> Arguments:
    value = [d.number()] if d.op == "full_like" else []
    return call(d.tensor(), *value, **d.options(dtype=d.any_dtype()))


@cases("arange", NUMERIC)
def arange(d: Draw) -> Arguments:
    options = {**_place(d), **d.options(dtype=d.dtype)}
    count = d.or_long(d.choice(3, 0, 1, 2, 7, 40))
    if d.one_in(4):
        return call(count + d.choice(0, 0, 0.5), **options)
    if d.dtype in FLOATS:
        start, step = d.choice(0, 1, -1.0, 0.1, 1e4, -2.5), d.choice(1, 0.5, 0.1, -0.3, 2, -1)
    else:
        large = 2**55 + 1 if d.dtype == "int64" else 2**30 + 1
        start, step = d.choice(0, 1, -5, 9, large), d.choice(1, 2, 3, -1, -4)
    end = start + count * step + (d.flag() if step > 0 else -d.flag())
    return call(start, end, **({} if step == 1 else {"step": step}), **options)


@cases("linspace", NUMERIC)
def linspace(d: Draw) -> Arguments:
    bounds: list[Any] = [d.number(boolean=False), d.number(boolean=False)]
    if d.one_in(4):
        scale = d.choice(1000, *(1e29, -1e-30) * (d.dtype in FLOATS))
        bounds = [scale * d.integer(1, 9), scale * d.integer(1, 9)]
    steps = d.or_long(d.choice(5, 0, 1, 2, 3, 4, 7, 50))
    options = d.options(dtype=d.dtype) if d.dtype in FLOATS else {"dtype": d.dtype}
    if not d.one_in(4):
        return call(*bounds, steps, **_place(d), **options)
    for position in d.choice((0,), (1,), (0, 1)):
        bounds[position] = d.given(bounds[position], differentiable=False)
    return call(*bounds, steps, **options)


@cases("eye")
def eye(d: Draw) -> Arguments:
    return call(d.size(), **d.options(m=d.size(), dtype=d.dtype), **_place(d))


@cases("hann_window", FLOATS)
def hann_window(d: Draw) -> Arguments:
    length = d.choice(4, 0, 1, 2, 3, 5, 16, 401)
    return call(length, **d.options(periodic=d.flag(), dtype=d.dtype), **_place(d))


def _on_backend(*args: Any, **options: Any) -> Arguments:
    return call(*args, **options, backend=THIS_BACKEND)


invalid(
    "arange",
    lambda d: _on_backend(*d.choice((0, 5, 0), (5, 0), (0, 5, -1), (-1,), ())),
    lambda d: _on_backend(d.choice(float("inf"), float("nan"))),
    lambda d: _on_backend(*d.choice((10**14,), (0, 1, 1e-300), (10**30,))),
    lambda d: _on_backend(0, 2, 0.5, dtype="int64"),
    lambda d: _on_backend(2**31 - 1, 2**31 + 1, dtype="int32"),
    lambda d: _on_backend(2, dtype="bool"),
)
invalid(
    "linspace",
    lambda d: _on_backend(0, 1, d.choice(-1, 2.5, 10**14)),
    lambda d: _on_backend(0, d.choice(float("inf"), None, d.tensor((2,))), 3),
    lambda d: _on_backend(0, 1, 3, dtype="bool"),
)
invalid("eye", lambda d: _on_backend(*d.choice((-1,), (2, -1), (2.0,), (10**7,))))
invalid(
    "hann_window",
    lambda d: _on_backend(*d.choice((-1,), (4, "yes"), (10**14,))),
    lambda d: _on_backend(4, dtype="int64"),
)
invalid(
    "zeros ones",
    lambda d: call((2, -d.size(1)), backend=THIS_BACKEND),
    lambda d: call((10**7, 10**7), backend=THIS_BACKEND),
    lambda d: call(d.shape(), dtype="complex64", backend=THIS_BACKEND),
)
invalid(
    "full",
    lambda d: call(d.shape(), None, backend=THIS_BACKEND),
    lambda d: call(d.shape(), 2**40, dtype="int32", backend=THIS_BACKEND),
)
invalid("zeros_like ones_like", lambda d: call(d.tensor(), dtype="text"))
invalid("full_like", lambda d: call(d.tensor(dtype="int64"), float("nan")))
