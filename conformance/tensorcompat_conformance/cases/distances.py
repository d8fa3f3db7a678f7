"""Calls of losses on differences."""

from __future__ import annotations

import math

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases.losses import (
    any_reduction,
    loss_shape,
    weight_of,
)
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call

_ALL = "mse_loss l1_loss smooth_l1_loss huber_loss"


@cases(_ALL, FLOATS)
def distance(d: Draw) -> Arguments:
    shape = loss_shape(d)
    x = d.tensor(d.broadcastable(shape) if d.one_in(6) else shape)
    dtype = d.choice("int64", "float32") if d.one_in(6) else None
    target = (
        x if d.one_in(12) else d.tensor(d.broadcastable(shape) if d.one_in(4) else shape, dtype)
    )
    if d.op == "smooth_l1_loss":
        beta = d.choice(1.0, 0.5, 0.0, 2, 1e-4, 100.0)
        return call(x, target, **any_reduction(d), **d.options(beta=beta))
    options = d.options(delta=d.choice(1.0, 0.5, 2, 1e-4, 100.0)) if d.op == "huber_loss" else {}
    return call(x, target, weight=weight_of(d, x.shape), **any_reduction(d), **options)


invalid(
    _ALL,
    lambda d: call(d.tensor((2, 3)), d.tensor((2,))),
    lambda d: call(d.given([1], "int64"), d.given([2], "int64")),
    lambda d: call(d.tensor((2,)), d.choice(None, 1.0)),
    lambda d: call(d.tensor((2,)), d.tensor((2,)), reduction=d.choice("batchmean", None)),
)
invalid(
    "mse_loss l1_loss huber_loss",
    lambda d: call(d.tensor((2, 3)), d.tensor((2, 3)), weight=d.tensor((3,))),
)
invalid(
    "smooth_l1_loss huber_loss",
    lambda d: call(d.tensor(()), d.tensor(()), "sum", d.choice(-1.0, math.nan, math.inf, None)),
)
invalid("huber_loss", lambda d: call(d.tensor(()), d.tensor(()), delta=0.0))
