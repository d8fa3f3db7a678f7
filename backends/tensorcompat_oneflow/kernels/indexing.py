"""Kernels that read index values."""

from __future__ import annotations

import oneflow as flow

from tensorcompat.extend import Tensor, ops, require_within
from tensorcompat_oneflow.kernels.tables import KERNELS
from tensorcompat_oneflow.layout import viewable


@KERNELS.register("check_index")
def _check_index(index: Tensor, *, size: int, negative: bool, complaint: str) -> Tensor:
    # Quirk: OneFlow's kernels read junk or end the process, so this waits for the values.
    values = index.numpy()
    lowest = int(values.min())
    require_within(lowest, int(values.max()), size, negative, complaint)
    return ops.where(ops.lt(index, 0), ops.add(index, size), index) if lowest < 0 else index


@KERNELS.register("nonzero")
def _nonzero(mask: Tensor) -> Tensor:
    positions, count = flow._C.argwhere(mask, dtype=flow.int64)
    return ops.getitem(positions, (slice(int(count.numpy()[0])), 0))


@KERNELS.register("last_writer")
def _last_writer(index: Tensor, *, length: int) -> Tensor:
    if index.is_cuda:  # There the order of the writes is not defined.
        return NotImplemented
    writers = flow.arange(1, index.shape[0] + 1, dtype=flow.int64, device=index.device)
    zeros = flow._C.constant((length,), 0, dtype=flow.int64, device=index.device)
    return flow.tensor_scatter_nd_update(zeros, viewable(index).reshape(-1, 1), writers)
