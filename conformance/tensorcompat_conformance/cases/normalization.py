"""Calls of normalisations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat.dtypes import FLOATS
from tensorcompat_conformance.catalog import cases, invalid
from tensorcompat_conformance.draw import Call, Draw, call


def _eps(d: Draw) -> dict[str, Any]:
    return d.options(eps=d.choice(0.5, 1e-3, 0.1, 1e-12))


@cases("layer_norm", FLOATS)
def layer_norm(d: Draw) -> Call:
    long = d.one_in(15)
    tail = (d.long_size(),) if long else d.shape(min_rank=1, max_rank=3)
    x = d.tensor((*d.shape(max_rank=2 - long), *tail))
    weight = d.optional(tail)
    bias = weight if d.one_in(8) else d.optional(tail)
    return call(x, tail[0] if len(tail) == 1 and d.one_in(3) else tail, weight, bias, **_eps(d))


invalid(
    "layer_norm",
    lambda d: call(d.tensor((2, 3)), d.choice((2,), (), (1, 2, 3))),
    lambda d: call(d.tensor((2, 3)), (3,), d.tensor(d.choice((2,), (1,), (1, 3)))),
    lambda d: call(d.tensor((2, 3)), (3,), None, d.tensor((2,))),
    lambda d: call(d.tensor((2, 3)), (3,), eps=d.choice(-1.0, math.nan, None)),
    lambda d: call(d.given(np.ones((2, 3)), "int64"), (3,)),
    lambda d: call(d.tensor((2, 3), "float32"), (3,), d.tensor((3,), "float64")),
    lambda d: call(d.tensor((2, 3), "float64"), (3,), d.tensor((3,), "float32")),
)
