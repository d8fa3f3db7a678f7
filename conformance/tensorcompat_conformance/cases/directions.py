"""Calls that divide vectors by their lengths."""

from __future__ import annotations

import math

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases import reductions
from tensorcompat_conformance.cases.scatters import torch_gradient
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call
from tensorcompat_conformance.generate.values import EXTREMES


@cases("normalize", FLOATS)
def normalize(d: Draw) -> Arguments:
    if d.one_in(8):
        return call(d.tensor(d.shape(2, 3), regime=d.choice(*EXTREMES)))
    order = d.choice(2, 2, 2.0, 1, math.inf, 3, 1.5, 0, -1)
    x, options = reductions.reduction(d, min_size=int(order < 0 or order == math.inf))
    return call(x, order, options.get("dim", -1), **d.options(eps=d.choice(1e-6, 0.3, 2.3)))


@cases("cosine_similarity", FLOATS)
def cosine_similarity(d: Draw) -> Arguments:
    if d.one_in(8):
        shape = d.shape(2, 3)
        return call(d.tensor(shape, regime=d.choice(*EXTREMES)), d.tensor(shape))
    x, options = reductions.reduction(d, several=False)
    other = x if d.one_in(8) else d.tensor(d.broadcastable(x.shape), d.any_dtype())
    pair = (other, x) if d.flag() else (x, other)
    eps = d.options(eps=d.choice(1e-6, 0.3, 2.3))
    return call(*pair, options.get("dim", -1), **eps, **torch_gradient(d))


invalid(
    "normalize",
    reductions.missing_axis,
    reductions.repeated_axis,
    reductions.integral,
    lambda d: call(d.tensor((2, 2)), d.choice("fro", math.nan)),
    lambda d: call(d.tensor((2, 2)), eps=d.choice(-1, None)),
    lambda d: call(d.tensor((2, 0)), math.inf),
)
invalid(
    "cosine_similarity",
    lambda d: call(d.tensor((2, 2)), d.choice(d.tensor((2, 3)), 1.0)),
    lambda d: call(d.tensor((2,)), d.tensor((2,)), d.choice(1, None)),
    lambda d: call(d.given([[1]], "int64"), d.given([[1]], "int64")),
    lambda d: call(d.tensor((2, 2)), d.tensor((2, 2)), eps=-1),
)
