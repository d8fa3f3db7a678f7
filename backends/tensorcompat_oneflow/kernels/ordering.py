"""Kernels that rank values. Quirk: OneFlow's own do not give NaN a rank."""

from __future__ import annotations

import math

import oneflow as flow

from tensorcompat.extend import Shape, Tensor, ops
from tensorcompat_oneflow.kernels.tables import KERNELS
from tensorcompat_oneflow.layout import SAFE_RANK, packed, viewable


def _swapped(x: Tensor, dim: int) -> Tensor:
    """`x` with `dim` and its last axis swapped, and no gradient."""
    x = x.detach()
    return x if dim == x.ndim - 1 else viewable(x).transpose(dim, -1).contiguous()


@KERNELS.register("argmax")
def _argmax(x: Tensor, *, dims: Shape) -> Tensor:
    rows = _swapped(x, dims[0])
    first = flow._C.argmax(rows, dim=-1, keepdim=True)
    if x.is_floating_point():
        missing = rows != rows
        first_missing = flow._C.argmax(missing.to(flow.int32), dim=-1, keepdim=True)
        first = flow.where(flow._C.reduce_any(missing, [x.ndim - 1], True), first_missing, first)
    return _swapped(first.to(flow.int64), dims[0])


@KERNELS.register("argsort")
def _argsort(x: Tensor, *, dim: int, descending: bool) -> Tensor:
    if x.ndim > SAFE_RANK:
        folded = packed(ops.reshape(x, (math.prod(x.shape[:dim]), x.shape[dim], -1)))
        return ops.reshape(_argsort(folded, dim=1, descending=descending), tuple(x.shape))
    rows, direction = _swapped(x, dim), "DESCENDING" if descending else "ASCENDING"
    if not x.is_floating_point():
        return _swapped(flow._C.arg_sort(rows, direction).to(flow.int64), dim)
    missing = rows != rows
    order = flow._C.arg_sort(flow._C.masked_fill(rows, missing, math.inf), direction).to(flow.int64)
    # The sort is stable, so a second one moves each NaN past the infinities and changes no more.
    flags = flow.gather(missing.to(flow.int32), x.ndim - 1, order)
    moved = flow._C.arg_sort(flags, direction).to(flow.int64)
    return _swapped(flow.gather(order, x.ndim - 1, moved), dim)
