"""Calls of the relatives of the error function."""

from __future__ import annotations

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases.elementary import anywhere
from tensorcompat_conformance.cases.operands import (
    with_extremes,
)
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call

cases("erfc erfcx log_ndtr")(anywhere)


@cases("erfinv ndtri")
def mostly_in_the_domain(d: Draw) -> Arguments:
    def folded(x: Array) -> Array:
        # Large values come close to 1, where the function is steep.
        x = np.where(np.abs(x) > 1, np.sign(x) - 1 / x, x)
        return np.abs(x) if d.op == "ndtri" else x

    inside = d.dtype in FLOATS and not d.one_in(4)
    return call(with_extremes(d).tensor(transform=folded if inside else None))


invalid("erfc erfcx log_ndtr erfinv ndtri", lambda d: call([1.0, 2.0]), lambda d: call(0.5))
