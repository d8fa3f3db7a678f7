"""Calls of the gamma functions."""

from __future__ import annotations

import numpy as np

from tensorcompat_conformance.cases.operands import (
    with_extremes,
)
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


@cases("lgamma digamma polygamma")
def of_either_sign(d: Draw) -> Arguments:
    order = [d.choice(1, 1, 2, 2, 3, 0, 4, 9, 20)] if d.op == "polygamma" else []
    # One pole among negative values would leave the whole case without a gradient.
    return call(*order, with_extremes(d).tensor(transform=np.abs if d.one_in(3) else None))


invalid("lgamma digamma", lambda d: call([1.0, 2.0]), lambda d: call(0.5))
invalid("polygamma", lambda d: call(d.choice(-1, 21, 1.5), d.tensor()), lambda d: call(1, 0.5))
