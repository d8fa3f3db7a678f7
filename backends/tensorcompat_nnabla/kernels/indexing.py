"""Kernels that read index values."""

from __future__ import annotations

from typing import Any

from tensorcompat.extend import Shape, Tensor, UnsupportedError, require_within
from tensorcompat_nnabla import evaluation, functions as F, guards, settings, tensors
from tensorcompat_nnabla.kernels.movement import with_rank
from tensorcompat_nnabla.kernels.ordering import LONGEST_SORT
from tensorcompat_nnabla.kernels.repeats import added_in_runs, gathered_in_runs, may_drift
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
    if settings.is_eager():
        values = index.data.get_data("r")
        require_within(int(values.min()), int(values.max()), size, negative, complaint)
    if settings.keeps_graph():  # An eager graph can be fed and run again too.
        index = guards.guarded(index, -size if negative else 0, size, complaint)
    return F.add2(index, F.mul_scalar(F.less_scalar(index, 0), size)) if negative else index


@KERNELS.register("nonzero")
def _nonzero(mask: Tensor) -> Tensor:
    _require_exact_positions(mask.size)
    total = F.sum(mask, 0, keepdims=True)
    if not settings.is_eager():
        evaluation.evaluate([total], writes=False)
    count = int(total.data.get_data("r").item())
    complaint = (
        f"a mask in a static graph must keep the {count} true entries that it had when the graph "
        "was built"
    )
    total = guards.guarded(total, count, count + 1, complaint)
    if count == 0:
        tensors.finish(total, "int64")
        return tensors.empty((0,), "int64", (total,) if settings.keeps_graph() else ())
    # The false entries all go to a spare place at the end.
    spare = F.broadcast(total, mask.shape)
    places = F.where(mask, F.add_scalar(F.cumsum(mask, 0), -1), spare)
    positions = F.scatter_nd(F.arange(0, mask.size), with_rank(places, 2), shape=(count + 1,))
    return F.slice(positions, [0], [count], [1])


@KERNELS.register("last_writer")
def _last_writer(index: Tensor, *, length: int) -> Any:
    """The decomposition needs no order among writes, but takes only as many as can be sorted."""
    if index.size <= LONGEST_SORT:
        return NotImplemented
    _require_exact_positions(index.size)
    return F.ordered_scatter_nd(F.arange(1, index.size + 1), with_rank(index, 2), shape=(length,))


@KERNELS.register("take_at")
def _take_at(x: Tensor, *indices: Tensor) -> Tensor:
    sizes = x.shape[: len(indices)]
    _require_exact_positions(*sizes)
    if x.need_grad and may_drift(indices, sizes):
        return gathered_in_runs(x, indices)
    return F.gather_nd(x, F.stack(*indices, axis=0))


@KERNELS.register("put_at")
def _put_at(x: Tensor, *indices: Tensor, sizes: Shape) -> Tensor:
    _require_exact_positions(*sizes)
    if may_drift(indices, sizes):
        return added_in_runs(x, indices, sizes)
    return F.scatter_nd(x, F.stack(*indices, axis=0), shape=(*sizes, *x.shape[1:]), add=True)
