"""Reading and adding at positions that may be named very many times.

Quirk: `scatter_nd`, and the gradients of `gather_nd` and `embed`, keep one running sum for each
position. So the entries are sorted by position and cut into short runs, which are summed first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorcompat.extend import Shape, Tensor
from tensorcompat_nnabla import functions as F, settings, tensors

# This many equal terms drift by up to 2e-5. With no more entries, sorting them would not pay.
_MOST_TERMS = 2048
# float32 has to count the entries that are sorted together.
_MOST_ENTRIES = tensors.EXACT_LIMIT // 2


def may_drift(indices: Sequence[Tensor], sizes: Shape) -> bool:
    """Whether the coordinates `indices`, among axes of `sizes`, may name a position too often."""
    if indices[0].size <= _MOST_TERMS or max(sizes) >= tensors.EXACT_LIMIT:
        return False
    flat = np.zeros(indices[0].size, np.int64)
    for index, size in zip(indices, sizes, strict=True):
        if settings.is_eager() or (index.parent is None and not tensors.can_be_fed(index)):
            flat = flat * size + index.data.get_data("r").astype(np.int64)
    is_sparse = flat.max() > 8 * flat.size
    counts = np.unique(flat, return_counts=True)[1] if is_sparse else np.bincount(flat)
    return bool(counts.max() > _MOST_TERMS)


def gathered_in_runs(x: Tensor, indices: Sequence[Tensor]) -> Tensor:
    parts = []
    for start in range(0, indices[0].size, _MOST_ENTRIES):
        runs, places = _runs([_part(index, start) for index in indices], x.shape[: len(indices)])
        parts.append(F.embed(runs, F.gather_nd(x, places)))
    return F.concatenate(*parts, axis=0) if len(parts) > 1 else parts[0]


def added_in_runs(x: Tensor, indices: Sequence[Tensor], sizes: Shape) -> Tensor:
    total = None
    for start in range(0, indices[0].size, _MOST_ENTRIES):
        runs, places = _runs([_part(index, start) for index in indices], sizes)
        shape = (places.shape[1], *x.shape[1:])
        sums = F.scatter_nd(_part(x, start), F.stack(runs, axis=0), shape, add=True)
        part = F.scatter_nd(sums, places, (*sizes, *x.shape[1:]), add=True)
        total = part if total is None else F.add2(total, part)
    return total


def _rows(x: Tensor, start: int, stop: int) -> Tensor:
    return F.slice(x, [start] + [0] * (x.ndim - 1), [stop, *x.shape[1:]], [1] * x.ndim)


def _part(x: Tensor, start: int) -> Tensor:
    count = x.shape[0]
    return x if count <= _MOST_ENTRIES else _rows(x, start, min(start + _MOST_ENTRIES, count))


def _runs(indices: Sequence[Tensor], sizes: Shape) -> tuple[Tensor, Tensor]:
    """The run that each entry is in, and the coordinates of each run. Spare runs have zeros."""
    count = indices[0].size
    if count == 1:
        return F.constant(0, (1,)), F.stack(*indices, axis=0)
    key = indices[0]
    for index, size in zip(indices[1:], sizes[1:], strict=True):
        key = F.add2(F.mul_scalar(key, size), index)
    order = F.stack(F.sort(key, 0, only_index=True), axis=0)
    ordered = F.gather_nd(F.stack(*indices, axis=1), order)
    length = 2 ** math.ceil(math.log2(count) / 2)
    blocks = F.stack(F.floor(F.mul_scalar(F.arange(0, count), 1 / length)), axis=1)
    marks = F.concatenate(ordered, blocks, axis=1)
    steps = F.add2(_rows(marks, 1, count), F.mul_scalar(_rows(marks, 0, count - 1), -1))
    starts = F.greater_scalar(F.sum(F.abs(steps), 1), 0)
    runs = F.cumsum(F.concatenate(F.constant(0, (1,)), starts, axis=0), 0)
    # Keys that float32 has rounded may leave two positions mixed, in any number of runs.
    room = math.prod(sizes)
    most = min(count, room + count // length) if room <= tensors.EXACT_LIMIT else count
    # All entries of a run write the same coordinates, so their order does not matter.
    places = F.scatter_nd(ordered, F.stack(runs, axis=0), (most, len(indices)))
    return F.scatter_nd(runs, order, (count,)), F.transpose(places, (1, 0))
