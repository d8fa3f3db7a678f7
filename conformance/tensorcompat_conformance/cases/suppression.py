"""Calls of non-maximum suppression."""

from __future__ import annotations

import numpy as np

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


@cases("nms nms_mask", FLOATS)
def nms(d: Draw) -> Arguments:
    count = d.choice(*[d.size()] * 4, 9, 9, 20, 70)
    shape: tuple[int, ...]
    if d.op == "nms":
        d.labels.add("boolean mask")
        shape, options = (count,), {}
    else:
        shape, options = (*d.shape(0, 2), count), d.options(fast=d.flag())
    kind = d.choice("whole", "whole", "any", "chain")
    if kind == "chain":  # Each box overlaps only its neighbours, so one's fate decides the next's.
        ranks = np.broadcast_to(np.arange(count), shape)
        boxes = ranks[..., None] * [1.0, 0, 1, 0] + [0, 0, 3, 1]
        return call(d.given(boxes), d.given(-ranks), 0.25, **options)
    # Some have no area, or are upside down.
    starts, sides = d.rng.uniform(-2, 2, (*shape, 2)), d.rng.uniform(-0.7, 5, (*shape, 2))
    boxes = np.concatenate([starts, starts + sides], -1)
    # Whole corners give overlaps that equal the threshold, which then has to be exact too.
    boxes = np.round(boxes) if kind == "whole" else boxes
    threshold = d.choice(0.5, 0.25, 0, 1, 0.125 if kind == "whole" else 0.3)
    if boxes.size and d.one_in(6):
        boxes.flat[d.integer(0, 3)] = d.choice(np.nan, np.inf, -np.inf)
    boxes = boxes * d.choice(1, 1, 2**20, 2**-20)
    return call(d.given(boxes), d.tensor(shape), threshold, **options)


invalid(
    "nms nms_mask",
    lambda d: call(d.tensor((2, 5)), d.tensor((2,)), 0.5),
    lambda d: call(d.tensor((4,)), d.tensor((4,)), 0.5),
    lambda d: call(d.tensor((2, 4)), d.tensor((3,)), 0.5),
    lambda d: call(d.tensor((2, 4)), None, 0.5),
    lambda d: call(d.tensor((2, 4)), d.tensor((2,)), 1.5),
    lambda d: call(d.tensor((2, 4)), d.tensor((2,)), float("nan")),
    lambda d: call(d.tensor((2, 4)), d.tensor((2,)), "0.5"),
    lambda d: call(d.given(np.ones((2, 4)), "int64"), d.tensor((2,)), 0.5),
)
invalid("nms", lambda d: call(d.tensor((1, 2, 4)), d.tensor((1, 2)), 0.5))
invalid("nms_mask", lambda d: call(d.tensor((2, 4)), d.tensor((2,)), 0.5, fast=1))
