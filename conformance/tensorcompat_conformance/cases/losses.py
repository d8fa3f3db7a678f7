"""Calls of losses over classes, and the arguments that all losses share."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.backend import Shape
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


def any_reduction(d: Draw) -> dict[str, Any]:
    return d.options(reduction=d.choice("none", "sum", "mean"))


def loss_shape(d: Draw) -> Shape:
    return (d.long_size(),) if d.one_in(15) else d.shape()


def weight_of(d: Draw, shape: Shape, dtype: str | None = None) -> Leaf | None:
    return d.optional(shape, dtype=dtype, transform=np.abs, differentiable=d.one_in(3))


def probabilities(d: Draw, shape: Shape, dtype: str | None = None) -> Leaf:
    values = d.rng.random(shape)
    return d.given(np.round(values) if d.flag() else values, dtype)


def _labels(d: Draw, classes: int, places: Shape, ignore_index: int) -> Leaf:
    labels = d.rng.integers(0, classes, places)
    ignored = d.rng.random(places) < d.choice(0.0, 0.3, 0.3, 1.0)
    return d.given(np.where(ignored, ignore_index, labels), d.choice("int64", "int64", "int32"))


@cases("cross_entropy", FLOATS)
def cross_entropy(d: Draw) -> Arguments:
    classes, places = d.size(1), d.shape(max_rank=3)
    if d.one_in(15):
        classes, places = d.choice((d.long_size(), (2,)), (2, (min(d.long_size(), 4099),)))
    options = any_reduction(d) | d.options(label_smoothing=d.choice(0.0, 0.1, 0.5, 1.0))
    soft = d.one_in(3)
    if soft and d.one_in(12):
        classes = 0
    x = d.tensor((*places[:1], classes, *places[1:]))
    if soft and d.one_in(4):
        x = target = probabilities(d, x.shape)
    elif soft:
        target = probabilities(d, x.shape, "float32" if d.one_in(6) else None)
    else:
        options |= d.options(ignore_index=d.choice(0, -1, 1, 255))
        target = _labels(d, classes, places, options.get("ignore_index", -100))
    return call(x, target, weight_of(d, (classes,)), **options)


def _two_rows(d: Draw, labels: Any = (0, 1), dtype: str = "int64", **options: Any) -> Arguments:
    return call(d.tensor((2, 3)), d.given(labels, dtype), **options)


invalid(
    "cross_entropy",
    lambda d: _two_rows(d, (0, d.choice(3, -1, 10**6)), **any_reduction(d)),
    lambda d: _two_rows(d, (-100, 0), ignore_index=1, label_smoothing=d.choice(0.0, 0.1)),
    lambda d: _two_rows(d, (3, 0), weight=d.tensor((3,))),
    lambda d: _two_rows(d, d.choice((0, 1, 2), [[0], [1]], 0)),
    lambda d: _two_rows(d, dtype=d.choice("bool", "float32")),
    lambda d: _two_rows(d, weight=d.tensor(d.choice((2,), (1, 3)))),
    lambda d: _two_rows(d, label_smoothing=d.choice(-0.1, 1.5)),
    lambda d: _two_rows(d, reduction="batchmean"),
    lambda d: call(d.tensor((2, 3)), d.tensor((2, 3)), ignore_index=0),
    lambda d: call(d.tensor((2, 0)), d.given([0, 0], "int64")),
    lambda d: call(d.tensor(()), d.given(0, "int64")),
)


@cases("nll_loss", FLOATS)
def nll_loss(d: Draw) -> Arguments:
    classes, places = d.size(1), d.shape(max_rank=3)
    if d.one_in(15):
        classes, places = 2, (min(d.long_size(), 4099), *d.choice((), (1,)))
    x = d.tensor((*places[:1], classes, *places[1:]))
    options = any_reduction(d) | d.options(ignore_index=d.choice(0, -1, 1, 255))
    target = _labels(d, classes, places, options.get("ignore_index", -100))
    weight = x if not places and d.one_in(4) else weight_of(d, (classes,))
    return call(x, target, weight, **options)


invalid(
    "nll_loss",
    lambda d: _two_rows(d, (0, d.choice(3, -1, 10**6)), **any_reduction(d)),
    lambda d: _two_rows(d, (3, 0), weight=d.tensor((3,))),
    lambda d: _two_rows(d, d.choice((0, 1, 2), [[0], [1]], 0)),
    lambda d: _two_rows(d, dtype=d.choice("bool", "float32")),
    lambda d: _two_rows(d, weight=d.tensor(d.choice((2,), (1, 3)))),
    lambda d: _two_rows(d, reduction="batchmean"),
    lambda d: _two_rows(d, ignore_index=None),
    lambda d: call(d.tensor((2, 0)), d.given([0, 0], "int64")),
    lambda d: call(d.tensor(()), d.given(0, "int64")),
)
