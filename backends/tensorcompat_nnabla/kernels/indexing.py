"""Kernels that read index values."""

from __future__ import annotations

import nnabla as nn
import nnabla.functions as F

from tensorcompat.extend import Shape, Tensor, UnsupportedError, require_within
from tensorcompat_nnabla import tensors
from tensorcompat_nnabla.kernels.movement import with_rank
from tensorcompat_nnabla.kernels.tables import KERNELS


def _require_exact_positions(*sizes: int) -> None:
    if max(sizes) >= tensors.EXACT_LIMIT:
        raise UnsupportedError(
            "nnabla computes indices in float32, so a tensor can index only an axis of fewer than "
            f"2**24 entries; got {max(sizes)}"
        )


@KERNELS.register("check_index")
def _check_index(index: Tensor, *, size: int, negative: bool, complaint: str) -> Tensor:
    _require_exact_positions(size)
    if nn.get_auto_forward():
        values = index.data.get_data("r")
        require_within(int(values.min()), int(values.max()), size, negative, complaint)
    # An eager graph can be fed and run again too.
    index = tensors.guarded(index, -size if negative else 0, size, complaint)
    return F.add2(index, F.mul_scalar(F.less_scalar(index, 0), size)) if negative else index


@KERNELS.register("nonzero")
def _nonzero(mask: Tensor) -> Tensor:
    _require_exact_positions(mask.size)
    total = F.sum(mask, keepdims=True)
    if not nn.get_auto_forward():
        tensors.evaluate([total])
    count = int(total.data.get_data("r").item())
    if count == 0:
        return tensors.as_variable(nn.NdArray((0,)), "int64")
    complaint = (
        f"a mask in a static graph must keep the {count} true entries that it had when the graph "
        "was built"
    )
    # The false entries all go to a spare place at the end.
    spare = F.broadcast(tensors.guarded(total, count, count + 1, complaint), mask.shape)
    places = F.where(mask, F.add_scalar(F.cumsum(mask, 0), -1), spare)
    positions = F.scatter_nd(F.arange(0, mask.size), with_rank(places, 2), shape=(count + 1,))
    return F.slice(positions, [0], [count], [1])


@KERNELS.register("last_writer")
def _last_writer(index: Tensor, *, length: int) -> Tensor:
    _require_exact_positions(index.size)
    return F.scatter_nd(F.arange(1, index.size + 1), with_rank(index, 2), shape=(length,))


def _coordinates(indices: tuple[Tensor, ...], sizes: Shape) -> Tensor:
    _require_exact_positions(*sizes)
    return F.stack(*indices, axis=0)


@KERNELS.register("take_at")
def _take_at(x: Tensor, *indices: Tensor) -> Tensor:
    return F.gather_nd(x, _coordinates(indices, x.shape[: len(indices)]))


@KERNELS.register("put_at")
def _put_at(x: Tensor, *indices: Tensor, sizes: Shape) -> Tensor:
    return F.scatter_nd(x, _coordinates(indices, sizes), shape=(*sizes, *x.shape[1:]), add=True)
