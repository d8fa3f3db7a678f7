"""Kernels that move values."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import oneflow as flow

from tensorcompat.extend import MOST_FLOAT32_TERMS, Shape, Tensor, UnsupportedError, ops
from tensorcompat_oneflow.autodiff import apply_function
from tensorcompat_oneflow.kernels.tables import BY_RULES, KERNELS
from tensorcompat_oneflow.layout import SAFE_RANK, viewable

# The most axes that OneFlow's shapes hold.
_RANK_LIMIT = 20


def _guarded(view: Tensor) -> Tensor:
    """Quirk: a view's gradient is a view of the cotangent, which may be a detached slice."""
    return view.clone() if view.requires_grad else view


KERNELS.update(
    permute=lambda x, dims: _guarded(flow.permute(viewable(x), dims)),
    cat=lambda *parts, dim: flow.cat(parts, dim),
    take=lambda x, index, dim: flow._C.gather(x, index, axis=dim),
)
BY_RULES.update(("narrow", "take", "put", "unfold"))


@KERNELS.register("reshape")
def _reshape(x: Tensor, shape: Shape) -> Tensor:
    if len(shape) > _RANK_LIMIT:
        raise UnsupportedError(f"oneflow holds at most {_RANK_LIMIT} axes; got {len(shape)}")
    return _guarded(flow._C.reshape(viewable(x), shape))


def _around(x: Tensor, dim: int) -> Tensor:
    """`x` with one axis before `dim`, and one after it."""
    shape = tuple(x.shape)
    return _reshape(x, (math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])))


def _restored(blocks: Tensor, x: Tensor, dim: int) -> Tensor:
    """Undoes `_around`, after the middle axis has changed."""
    shape = tuple(x.shape)
    return _reshape(blocks.contiguous(), (*shape[:dim], blocks.shape[1], *shape[dim + 1 :]))


@KERNELS.register("broadcast_to")
def _broadcast_to(x: Tensor, shape: Shape) -> Tensor:
    if x.ndim <= SAFE_RANK:
        return flow.expand(viewable(x), *shape)
    for dim, size in enumerate(shape):
        if size != x.shape[dim]:
            blocks = _around(x, dim)
            x = _restored(flow.expand(blocks, blocks.shape[0], size, blocks.shape[2]), x, dim)
    return x


@KERNELS.register("narrow")
def _narrow(x: Tensor, *, dim: int, start: int, length: int) -> Tensor:
    if x.ndim > SAFE_RANK:
        return _restored(_narrow(_around(x, dim), dim=1, start=start, length=length), x, dim)
    starts, stops = [0] * x.ndim, list(x.shape)
    starts[dim], stops[dim] = start, start + length
    return flow._C.slice(x, starts, stops, [1] * x.ndim, enable_view_slice=False)


@KERNELS.register("put")
def _put(x: Tensor, index: Tensor, *, dim: int, length: int) -> Tensor:
    if x.ndim > SAFE_RANK:
        return _restored(_put(_around(x, dim), index, dim=1, length=length), x, dim)
    # Quirk: where a position repeats, it keeps a running sum.
    if x.dtype is flow.float32 and _repeats_often(index):
        return _put(x.double(), index, dim=dim, length=length).contiguous().float()
    rows = viewable(x).transpose(0, dim) if dim else x
    out = flow.scatter_nd(
        viewable(index).reshape(-1, 1), rows.contiguous(), (length, *rows.shape[1:])
    )
    return out.transpose(0, dim) if dim else out


def _repeats_often(index: Tensor) -> bool:
    if index.shape[0] <= MOST_FLOAT32_TERMS:
        return False
    return bool(np.bincount(index.numpy()).max() > MOST_FLOAT32_TERMS)


@KERNELS.register("unfold")
def _unfold(x: Tensor, *, dim: int, size: int, step: int, dilation: int) -> Any:
    # The native view holds its strides in 32 bits.
    if dilation != 1 or x.ndim >= SAFE_RANK or step * x.numel() >= 2**31:
        return NotImplemented
    return viewable(x).unfold(dim, size, step)


@KERNELS.register("split")
def _split(x: Tensor, *, dim: int, sizes: Shape) -> Any:
    # Quirk: the native split has no second derivative, and a full-size gradient for each piece.
    if 0 in sizes:
        return NotImplemented

    def forward(context: Any, whole: Tensor) -> tuple[Tensor, ...]:
        spans = zip(itertools.accumulate(sizes), sizes, strict=True)
        return tuple(_narrow(whole, dim=dim, start=end - size, length=size) for end, size in spans)

    if not (x.requires_grad and flow.is_grad_enabled()):
        return forward(None, x)
    return apply_function("split", forward, lambda context, *pieces: ops.cat(pieces, dim), x)
