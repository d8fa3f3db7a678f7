"""Calls of connectionist temporal classification."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases.losses import any_reduction
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


def _lengths(d: Draw, lengths: Array) -> Any:
    return d.given(lengths, d.choice("int64", "int32")) if d.flag() else lengths.tolist()


@cases("ctc_loss", FLOATS)
def ctc_loss(d: Draw) -> Arguments:
    steps, classes = d.choice(4, 3, 5, 2, 6, 1, 4, 0), d.size(1)
    batch = () if d.one_in(5) else (d.size(),)
    x = d.tensor((steps, *batch, classes))
    options = any_reduction(d) | d.options(blank=d.integer(0, classes - 1), zero_infinity=d.flag())
    width = d.choice(2, 1, 3, 2, 0, 8)
    durations = np.maximum(steps - d.rng.choice([0, 0, 0, 1, 2, steps], batch), 0)
    # Mostly they fit their frames, since an infinite loss has no gradient to check.
    lengths = d.rng.integers(
        0, 1 + (width if d.one_in(4) else np.minimum(width, (durations + 1) // 2)), batch
    )
    others = [label for label in range(classes) if label != options.get("blank", 0)]
    labels = d.rng.choice(others if others and not d.one_in(10) else classes, (*batch, width))
    is_label = np.arange(width) < lengths[..., None]
    if batch and d.integer(0, 2):
        labels = np.where(is_label, labels, d.choice(0, -100, 999))
    else:
        labels = labels[is_label]
    targets = d.given(labels, d.choice("int64", "int32"))
    return call(x, targets, _lengths(d, durations), _lengths(d, lengths), **options)


def _with(
    d: Draw, labels: Any = ((1, 2),), durations: Any = (3,), lengths: Any = (2,), **options: Any
) -> Arguments:
    given = (_lengths(d, np.array(each)) for each in (durations, lengths))
    return call(d.tensor((3, 1, 3)), d.given(labels, "int64"), *given, **options)


invalid(
    "ctc_loss",
    lambda d: _with(d, d.choice([[1, 3]], [-1, 1], [1, 2, 1], [[1, 2], [1, 2]], [[[1, 2]]])),
    lambda d: _with(d, durations=d.choice([4], [-1], [3, 3])),
    lambda d: _with(d, lengths=d.choice([3], [-1], [1, 1])),
    lambda d: _with(d, blank=d.choice(3, -1)),
    lambda d: _with(d, reduction="batchmean"),
    lambda d: _with(d, zero_infinity="yes"),
    lambda d: call(d.tensor(d.choice((3,), (3, 1, 1, 3))), d.given([1], "int64"), [3], [1]),
    lambda d: call(d.tensor((3, 3)), d.choice(d.given([1]), [1]), 3, 1),
    lambda d: call(d.tensor((3, 3)), d.given([1], "int64"), d.choice(d.given(3), 3.0, None), 1),
)
