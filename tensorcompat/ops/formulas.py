"""Small formulas that the decompositions of elementwise functions share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat import ops
from tensorcompat.core import dtypes
from tensorcompat.core.backend import Function, Tensor
from tensorcompat.ops.operands import cast, dtype_of


def negated_where(condition: Tensor, x: Tensor) -> Tensor:
    """Unlike `abs`, it keeps the gradient at 0."""
    return ops.where(condition, ops.neg(x), x)


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """There are at least two coefficients, with the constant one first."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = ops.add(ops.mul(x, total), coefficient) if coefficient else ops.mul(x, total)
    return total


def in_full_precision(kernel: Function, x: Tensor, **params: Any) -> Tensor:
    """Half precision is computed in float32, and rounded once."""
    dtype = dtype_of(x)
    return cast(kernel(cast(x, "float32") if dtype in dtypes.HALVES else x, **params), dtype)
