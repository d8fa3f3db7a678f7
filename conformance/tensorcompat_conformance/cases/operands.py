"""What the generators of elementwise calls share."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from tensorcompat.core import dtypes
from tensorcompat_conformance.generate import values
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


def with_extremes(d: Draw) -> Draw:
    """At times, moves the case to magnitudes near 1e30 or 1e-30."""
    if d.one_in(7):
        d.regime = d.choice(*values.EXTREMES)
    return d


def array_of(operand: Any) -> Any:
    return operand.array if isinstance(operand, Leaf) else operand


def changed(operand: Any, change: Any) -> Any:
    """A tensor or a number of the same type, with `change` applied to its values."""
    with np.errstate(all="ignore"):
        array = np.asarray(change(np.asarray(array_of(operand))))
    if isinstance(operand, Leaf):
        return replace(operand, array=array.astype(operand.array.dtype))
    return type(operand)(array)


def promoted_dtype(*operands: Any) -> str:
    leaves = [x for x in operands if isinstance(x, Leaf)]
    return dtypes.result_type(
        [x.array.dtype.name for x in leaves if x.ndim],
        [x.array.dtype.name for x in leaves if not x.ndim],
        [dtypes.of_number(x) for x in operands if not isinstance(x, Leaf)],
    )


def representable(*operands: Any) -> list[Any]:
    """Operands that promotion does not round.

    An op rounds them first and its reference does not, which shows wherever the result jumps.
    """
    dtype = promoted_dtype(*operands)
    rounded = {id(x): changed(x, lambda array: array.astype(dtype)) for x in operands}
    return [rounded[id(x)] for x in operands]


def mismatched_shapes(d: Draw) -> Arguments:
    return call(d.tensor((*d.shape(max_rank=2), 2)), d.tensor((3,)))


def too_large_together(d: Draw) -> Arguments:
    count = 10**6
    return call(Leaf(np.zeros((count, 1), "bool")), Leaf(np.zeros(count, "bool")))


def two_bools(d: Draw) -> Arguments:
    return call(d.tensor(dtype="bool"), d.tensor((), "bool"))


def one_bool(d: Draw) -> Arguments:
    return call(d.tensor(dtype="bool"))
