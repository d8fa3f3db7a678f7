"""Calls of elementary functions."""

from __future__ import annotations

import numpy as np

from tensorcompat.dtypes import INTEGERS
from tensorcompat_conformance.catalog import cases, invalid
from tensorcompat_conformance.draw import Call, Draw, call


@cases("sin cos exp")
def anywhere(d: Draw) -> Call:
    # The op rounds an integer to float32 first, which moves a large one by many periods.
    return call(d.tensor(transform=np.float32 if d.dtype in INTEGERS else None))


@cases("log sqrt rsqrt")
def mostly_positive(d: Draw) -> Call:
    return call(d.tensor(transform=None if d.one_in(4) else np.abs))


invalid("sin cos exp log sqrt rsqrt", lambda d: call([1.0, 2.0]), lambda d: call(0.5))
