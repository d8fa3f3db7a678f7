"""Calls of loss functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.backend import Shape
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


def _reduction(d: Draw) -> dict[str, Any]:
    return d.options(reduction=d.choice("none", "sum", "mean"))


def _shape(d: Draw) -> Shape:
    return (d.long_size(),) if d.one_in(15) else d.shape()


def _weight(d: Draw, shape: Shape, dtype: str | None = None) -> Leaf | None:
    return d.optional(shape, dtype=dtype, transform=np.abs, differentiable=d.one_in(3))


def _probabilities(d: Draw, shape: Shape, dtype: str | None = None) -> Leaf:
    values = d.rng.random(shape)
    return d.given(np.round(values) if d.flag() else values, dtype)


@cases("mse_loss l1_loss", FLOATS)
def distance(d: Draw) -> Arguments:
    shape = _shape(d)
    x = d.tensor(d.broadcastable(shape) if d.one_in(6) else shape)
    dtype = d.choice("int64", "float32") if d.one_in(6) else None
    target = (
        x if d.one_in(12) else d.tensor(d.broadcastable(shape) if d.one_in(4) else shape, dtype)
    )
    return call(x, target, weight=_weight(d, x.shape), **_reduction(d))


invalid(
    "mse_loss l1_loss",
    lambda d: call(d.tensor((2, 3)), d.tensor((2,))),
    lambda d: call(d.given([1], "int64"), d.given([2], "int64")),
    lambda d: call(d.tensor((2, 3)), d.tensor((2, 3)), weight=d.tensor((3,))),
    lambda d: call(d.tensor((2,)), d.choice(None, 1.0)),
)


@cases("cross_entropy", FLOATS)
def cross_entropy(d: Draw) -> Arguments:
    classes, places = d.size(1), d.shape(max_rank=3)
    if d.one_in(15):
        classes, places = d.choice((d.long_size(), (2,)), (2, (min(d.long_size(), 4099),)))
    options = _reduction(d) | d.options(label_smoothing=d.choice(0.0, 0.1, 0.5, 1.0))
    soft = d.one_in(3)
    if soft and d.one_in(12):
        classes = 0
    x = d.tensor((*places[:1], classes, *places[1:]))
    if soft and d.one_in(4):
        x = target = _probabilities(d, x.shape)
    elif soft:
        target = _probabilities(d, x.shape, "float32" if d.one_in(6) else None)
    else:
        options |= d.options(ignore_index=d.choice(0, -1, 1, 255))
        labels = d.rng.integers(0, classes, places)
        ignored = d.rng.random(places) < d.choice(0.0, 0.3, 0.3, 1.0)
        labels = np.where(ignored, options.get("ignore_index", -100), labels)
        target = d.given(labels, d.choice("int64", "int64", "int32"))
    return call(x, target, _weight(d, (classes,)), **options)


def _two_rows(d: Draw, labels: Any = (0, 1), dtype: str = "int64", **options: Any) -> Arguments:
    return call(d.tensor((2, 3)), d.given(labels, dtype), **options)


invalid(
    "cross_entropy",
    lambda d: _two_rows(d, (0, d.choice(3, -1, 10**6)), **_reduction(d)),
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


@cases("binary_cross_entropy_with_logits", FLOATS)
def binary_cross_entropy(d: Draw) -> Arguments:
    if d.one_in(20):
        x = _probabilities(d, d.shape())
        return call(x, x, **_reduction(d))
    x = d.tensor(_shape(d))
    weight = _weight(d, d.broadcastable(x.shape))
    pos_weight = _weight(d, d.broadcastable(x.shape), "int64" if d.one_in(6) else None)
    return call(x, _probabilities(d, x.shape), weight, pos_weight=pos_weight, **_reduction(d))


invalid(
    "binary_cross_entropy_with_logits",
    lambda d: call(d.tensor((2, 3)), d.tensor(d.choice((3,), (2, 1)))),
    lambda d: call(d.tensor((2,)), d.given([0, 1], "int64")),
    lambda d: call(d.tensor((2,)), d.tensor((2,)), d.tensor(d.choice((3,), (2, 2)))),
    lambda d: call(d.tensor((2,)), d.tensor((2,)), pos_weight=d.choice(2.0, d.tensor((3,)))),
)
invalid(
    "mse_loss l1_loss binary_cross_entropy_with_logits",
    lambda d: call(d.tensor((2,)), d.tensor((2,)), reduction=d.choice("batchmean", None)),
)
