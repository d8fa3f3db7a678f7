"""Sorting, order statistics and searching. Equal values keep their order."""

from __future__ import annotations

from typing import Any

from tensorcompat.porting.frontend import Length, TensorOrNumber, Translation
from tensorcompat_torch.frontend.aten.formulas import same_arguments
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates


def with_indices(op: str) -> Translation:
    """For a call with the arguments of `op`, which gives values and indices."""
    return lambda g, *args: g.items(g.call(op, *args), 2)


@translates("sort")
def _sort(
    g: Writer, x: Operand, dim: int, descending: bool, stable: bool | None = None
) -> list[Value]:
    return g.items(g.sort(x, dim, descending), 2)


@translates("argsort")
def _argsort(
    g: Writer, x: Operand, dim: int, descending: bool, stable: bool | None = None
) -> Value:
    return g.argsort(x, dim, descending)


@translates("topk")
def _topk(
    g: Writer, x: Operand, k: Length, dim: int, largest: bool, is_sorted: bool
) -> list[Value]:
    return g.items(g.topk(x, k, dim, largest), 2)


for _op in ("kthvalue", "median", "nanmedian", "mode"):
    translates(_op)(with_indices(_op))
for _op in ("median", "nanmedian"):
    same_arguments(_op, f"{_op}.default")
for _op in ("quantile", "nanquantile", "searchsorted"):
    same_arguments(_op)


@translates("bucketize")
def _bucketize(g: Writer, values: TensorOrNumber, boundaries: Operand, **options: Any) -> Value:
    return g.searchsorted(boundaries, values, **options)
