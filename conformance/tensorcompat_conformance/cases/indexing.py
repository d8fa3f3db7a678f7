"""Calls of indexing ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.backend import Shape
from tensorcompat_conformance.cases.shapes import shape_of_any_rank
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call

_BASIC = ("slice", "slice", "whole", "integer")


def _slice(d: Draw) -> slice:
    start, stop = (d.choice(1, -1, 0, 2, -2, 3, -3, 7, -7) if d.one_in(3) else None for _ in "ab")
    return slice(start, stop, d.choice(None, 1, 2, -1, -2, 3))


def _tensor_or_list(d: Draw, array: Any, dtype: str) -> Any:
    return array.tolist() if array.size and d.one_in(3) else d.given(array, dtype)


def _mask(d: Draw, shape: Shape) -> Any:
    d.labels.add("boolean mask")
    return _tensor_or_list(d, np.asarray(d.rng.random(shape) < d.choice(0.6, 0.6, 1, 0)), "bool")


def _parts(d: Draw, shape: Shape) -> list[Any]:
    """One entry for each axis, or for each group of axes under a mask."""
    kinds = d.choice(_BASIC, (*_BASIC, *["indices"] * 5), (*_BASIC, *["mask"] * 4))
    common = d.shape(max_rank=2)
    parts: list[Any] = []
    while shape:
        kind, size, taken = d.choice(*kinds), shape[0], 1
        if kind == "mask":
            taken = d.integer(0 if d.one_in(6) else 1, min(len(shape), 2))
            parts.append(_mask(d, shape[:taken]))
            # Further index tensors have to broadcast with a count that is not known here.
            kinds, common = (*_BASIC, "indices"), (1,)
        elif kind == "slice" or size == 0:
            parts.append(_slice(d))
        elif kind == "indices":
            values = np.asarray(d.rng.integers(-size, size, d.broadcastable(common)))
            parts.append(_tensor_or_list(d, values, d.choice("int64", "int64", "int32")))
        else:
            parts.append(slice(None) if kind == "whole" else d.integer(-size, size - 1))
        shape = shape[taken:]
    return parts


def _key(d: Draw, shape: Shape) -> Any:
    if d.one_in(10):
        return _mask(d, shape[: d.integer(0, len(shape))])
    head = d.integer(0, len(shape)) if d.flag() else len(shape)
    parts = _parts(d, shape[:head])
    if d.one_in(3):
        tail = shape[d.integer(head, len(shape)) :]
        parts += [..., *(d.choice(_slice(d), -1, [0]) if size else _slice(d) for size in tail)]
    for _ in range(d.choice(0, 0, 1, 2)):
        parts.insert(d.integer(0, len(parts)), None)
    return parts[0] if len(parts) == 1 and d.flag() else tuple(parts)


@cases("getitem")
def getitem(d: Draw) -> Arguments:
    x = d.tensor(shape_of_any_rank(d))
    return call(x, _key(d, x.shape))


@cases("setitem")
def setitem(d: Draw) -> Arguments:
    x = d.tensor(shape_of_any_rank(d))
    if x.ndim and d.one_in(20):
        return call(x, slice(None, None, d.choice(-1, 1)), x)
    key = _key(d, x.shape)
    if d.one_in(4):
        return call(x, key, d.number())
    parts = key if isinstance(key, tuple) else (key,)
    picked = np.shape(x.array[tuple(p.array if isinstance(p, Leaf) else p for p in parts)])
    shape = (1,) * d.one_in(6) + d.broadcastable(picked)
    # Casting a float that does not fit an integer type is undefined.
    dtype = d.any_dtype() if d.dtype.startswith("float") else d.dtype
    return call(x, key, d.tensor(shape, dtype))


def _bad_keys(d: Draw) -> list[list[Any]]:
    """For a tensor of shape (2, 3)."""
    return [
        [(0, 0, 0), (..., 0, ...), 2, (0, -4)],
        [slice(None, None, 0), slice(0.5), 1.0, "a", [0.5], [[0], [0, 1]]],
        [[0, 2], (0, [-4]), ([0, 1], [0, 1, 2])],
        [d.given([0, d.choice(2, -3, 10**6)], "int64"), (d.given([0], "int64"), [3])],
        [d.given([0.0], "float32"), d.given([True] * 3, "bool"), d.given([[True] * 2] * 2, "bool")],
    ]


def _with_bad_key(group: int) -> Any:
    def generate(d: Draw) -> Arguments:
        key = d.choice(*_bad_keys(d)[group])
        return call(d.tensor((2, 3)), key, *[1] * (d.op == "setitem"))

    return generate


invalid("getitem setitem", *map(_with_bad_key, range(5)))
invalid("getitem", lambda d: call(d.tensor((0, 2)), d.choice(0, [0])))
invalid(
    "setitem",
    lambda d: call(d.tensor((2, 3)), d.choice(0, [0, 1]), d.tensor(d.choice((2,), (3, 3)))),
    lambda d: call(d.tensor((2, 3)), 0, d.choice(None, [1, 2, 3])),
)
