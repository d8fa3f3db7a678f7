"""Calls of normalisations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


def _eps(d: Draw) -> dict[str, Any]:
    return d.options(eps=d.choice(0.5, 1e-3, 0.1, 1e-12))


@cases("layer_norm", FLOATS)
def layer_norm(d: Draw) -> Arguments:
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


@cases("rms_norm", FLOATS)
def rms_norm(d: Draw) -> Arguments:
    long = d.one_in(15)
    tail = (d.long_size(),) if long else d.shape(min_rank=1, max_rank=3)
    x = d.tensor((*d.shape(max_rank=2 - long), *tail))
    # The reference cannot see the dtype, on which the default depends. A test covers float64's.
    default = {"eps": 2.0**-52 if d.dtype == "float64" else 2.0**-10}
    eps = _eps(d) or (default if d.dtype == "float64" or d.half else {})
    weight = x if x.shape == tail and d.one_in(3) else d.optional(tail)
    return call(x, tail[0] if len(tail) == 1 and d.one_in(3) else tail, weight, **eps)


invalid(
    "rms_norm",
    lambda d: call(d.tensor((2, 3)), d.choice((2,), (), (1, 2, 3))),
    lambda d: call(d.tensor((2, 3)), (3,), d.tensor(d.choice((2,), (1,), (1, 3)))),
    lambda d: call(d.tensor((2, 3)), (3,), eps=d.choice(-1.0, math.nan)),
    lambda d: call(d.tensor((2, 3), "int64", regime="ordinary"), (3,)),
    lambda d: call(d.tensor((2, 3), "float32"), (3,), d.tensor((3,), "int64", regime="ordinary")),
)


def _channels_first(d: Draw, channels: int) -> tuple[int, ...]:
    if d.one_in(15):
        return (1, channels, d.long_size() // max(channels // 2, 1))
    return (d.size(), channels, *d.shape(max_rank=3))


def _affine(d: Draw, channels: int) -> tuple[Leaf | None, Leaf | None]:
    weight = d.optional((channels,))
    return weight, weight if d.one_in(8) else d.optional((channels,))


def _statistics(d: Draw, channels: int, *, needed: bool) -> tuple[Leaf | None, Leaf | None]:
    if not needed and d.flag():
        return None, None
    learned = d.one_in(4)
    mean = d.tensor((channels,), differentiable=learned)
    return mean, d.tensor((channels,), transform=np.abs, differentiable=learned)


@cases("batch_norm", FLOATS)
def batch_norm(d: Draw) -> Arguments:
    channels, training = d.size(), d.flag()
    shape = _channels_first(d, channels)
    if training and math.prod((shape[0], *shape[2:])) == 1:
        shape = (2, *shape[1:])
    x = d.tensor(shape)
    statistics = _statistics(d, channels, needed=not training)
    return call(x, *statistics, *_affine(d, channels), training=training, **_eps(d))


@cases("group_norm", FLOATS)
def group_norm(d: Draw) -> Arguments:
    groups = d.integer(1, 3)
    channels = groups * min(d.size(), 3)
    return call(d.tensor(_channels_first(d, channels)), groups, *_affine(d, channels), **_eps(d))


@cases("instance_norm", FLOATS)
def instance_norm(d: Draw) -> Arguments:
    channels, own = d.size(), not d.one_in(4)
    shape = _channels_first(d, channels)
    x = d.tensor((*shape, 3) if own and math.prod(shape[2:]) == 1 else shape)
    statistics = _statistics(d, channels, needed=not own)
    return call(x, *statistics, *_affine(d, channels), own, **d.options(momentum=0.3), **_eps(d))


invalid(
    "batch_norm instance_norm",
    lambda d: call(d.tensor((3,)), d.tensor((3,)), d.tensor((3,))),
    lambda d: call(d.tensor((2, 3, 2)), d.tensor((3,)), d.tensor(d.choice((2,), (1, 3)))),
    lambda d: call(d.tensor((2, 3, 2)), d.tensor((3,)), d.tensor((3,)), d.tensor((2,))),
    lambda d: call(d.tensor((2, 3, 2)), d.tensor((3,)), d.tensor((3,)), eps=-1.0),
    lambda d: call(d.tensor((2, 3, 2), "int64", regime="ordinary"), d.tensor((3,)), d.tensor((3,))),
)
invalid(
    "batch_norm",
    lambda d: call(d.tensor((2, 3)), None, None),
    lambda d: call(d.tensor((1, 3)), None, None, training=True),
    lambda d: call(d.tensor((2, 3)), None, None, training=1),
    lambda d: call(d.tensor((2, 3)), None, None, training=True, eps=0.0),
)
invalid(
    "instance_norm",
    lambda d: call(d.tensor((2, 3, 2)), use_input_stats=False),
    lambda d: call(d.tensor(d.choice((2, 3), (2, 3, 1)))),
)
invalid(
    "group_norm",
    lambda d: call(d.tensor((2, 4, 2)), d.choice(3, 0, -1, 2.0)),
    lambda d: call(d.tensor((4,)), 1),
    lambda d: call(d.tensor((2, 4)), 2, d.tensor(d.choice((2,), (1, 4)))),
    lambda d: call(d.tensor((2, 4)), 2, None, d.tensor((2,))),
    lambda d: call(d.tensor((2, 4)), 2, eps=-1.0),
    lambda d: call(d.tensor((2, 4), "int64", regime="ordinary"), 2),
)
