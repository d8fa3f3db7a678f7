"""Calls of losses between probabilities."""

from __future__ import annotations

import math

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases.losses import (
    any_reduction,
    loss_shape,
    probabilities,
    weight_of,
)
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call
from tensorcompat_conformance.generate.values import EXTREMES


@cases("binary_cross_entropy_with_logits", FLOATS)
def with_logits(d: Draw) -> Arguments:
    if d.one_in(20):
        x = probabilities(d, d.shape())
        return call(x, x, **any_reduction(d))
    x = d.tensor(loss_shape(d))
    weight = weight_of(d, d.broadcastable(x.shape))
    pos_weight = weight_of(d, d.broadcastable(x.shape), "int64" if d.one_in(6) else None)
    return call(x, probabilities(d, x.shape), weight, pos_weight=pos_weight, **any_reduction(d))


invalid(
    "binary_cross_entropy_with_logits",
    lambda d: call(d.tensor((2, 3)), d.tensor(d.choice((3,), (2, 1)))),
    lambda d: call(d.tensor((2,)), d.given([0, 1], "int64")),
    lambda d: call(d.tensor((2,)), d.tensor((2,)), d.tensor(d.choice((3,), (2, 2)))),
    lambda d: call(d.tensor((2,)), d.tensor((2,)), pos_weight=d.choice(2.0, d.tensor((3,)))),
)


def _into_range(x: Array) -> Array:
    """Keeps ties, tiny values and the bounds 0 and 1, and takes large values close to 1."""
    size = np.abs(np.nan_to_num(x))
    return np.asarray(np.where(size <= 1, size, 1 - 1 / size))


@cases("binary_cross_entropy", FLOATS)
def binary_cross_entropy(d: Draw) -> Arguments:
    regime = d.choice(*EXTREMES) if d.one_in(10) else d.regime
    if regime == "ordinary":
        # Finite differences check these, and need room on both sides of each probability.
        x = d.tensor(loss_shape(d), transform=lambda x: 0.5 + 0.499 * np.tanh(x))
        target = d.given(d.rng.uniform(0.001, 0.999, x.shape))
    else:
        x = d.tensor(loss_shape(d), regime=regime, transform=_into_range)
        target = probabilities(d, x.shape)
    target = x if d.one_in(12) else target
    return call(x, target, weight_of(d, d.broadcastable(x.shape)), **any_reduction(d))


invalid(
    "binary_cross_entropy",
    lambda d: call(d.given([0.5, d.choice(-0.1, 1.5, math.nan)]), d.given([0, 1])),
    lambda d: call(d.given([0.5, 0.5]), d.given([0, d.choice(-0.1, 1.5, math.nan)])),
    lambda d: call(d.given([0.5, 0.5]), d.choice(d.given([1]), d.given([0, 1], "int64"), None)),
    lambda d: call(d.given([0.5]), d.given([1]), d.choice(d.tensor((2,)), 2.0)),
)
invalid(
    "binary_cross_entropy binary_cross_entropy_with_logits",
    lambda d: call(d.given([0.5]), d.given([1]), reduction=d.choice("batchmean", None)),
)


@cases("kl_div", FLOATS)
def kl_div(d: Draw) -> Arguments:
    shape = loss_shape(d)
    options = d.options(reduction=d.choice("batchmean", "none", "sum", "mean"), log_target=d.flag())
    x = d.tensor(d.broadcastable(shape) if d.one_in(6) else shape)
    # Some targets are left outside the range of probabilities.
    into_range = (lambda x: -np.abs(x)) if options.get("log_target") else _into_range
    target = d.tensor(
        d.broadcastable(shape) if d.one_in(4) else shape,
        "float32" if d.one_in(6) else None,
        transform=None if d.one_in(8) else into_range,
    )
    return call(target if d.one_in(12) else x, target, **options)


invalid(
    "kl_div",
    lambda d: call(d.tensor((2, 3)), d.choice(d.tensor((2,)), d.given([1], "int64"), None, 1.0)),
    lambda d: call(d.given([1], "int64"), d.tensor((1,))),
    lambda d: call(d.tensor(()), d.tensor(()), *d.choice(("average",), ("sum", "yes"))),
)
