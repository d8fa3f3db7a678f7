"""Kernels that move values."""

from __future__ import annotations

import oneflow as flow

from tensorcompat.extend import Tensor
from tensorcompat_oneflow.kernels.tables import BY_RULES, KERNELS
from tensorcompat_oneflow.layout import viewable

KERNELS.update(
    reshape=lambda x, shape: flow.reshape(viewable(x), shape),
    permute=lambda x, dims: flow.permute(viewable(x), dims),
    broadcast_to=lambda x, shape: flow.expand(viewable(x), *shape),
    cat=lambda *parts, dim: flow.cat(parts, dim),
    take=lambda x, index, dim: flow._C.gather(x, index, axis=dim),
)
BY_RULES.update(("narrow", "take", "put"))


@KERNELS.register("narrow")
def _narrow(x: Tensor, *, dim: int, start: int, length: int) -> Tensor:
    starts, stops = [0] * x.ndim, list(x.shape)
    starts[dim], stops[dim] = start, start + length
    return flow._C.slice(x, starts, stops, [1] * x.ndim, enable_view_slice=False)


@KERNELS.register("put")
def _put(x: Tensor, index: Tensor, *, dim: int, length: int) -> Tensor:
    rows = viewable(x).transpose(0, dim) if dim else x
    out = flow.scatter_nd(
        viewable(index).reshape(-1, 1), rows.contiguous(), (length, *rows.shape[1:])
    )
    return out.transpose(0, dim) if dim else out
