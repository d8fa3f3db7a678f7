"""Non-maximum suppression."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.grids import widened
from tensorcompat.ops.movement import part_of
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.ops.regions import upper_bound

__all__ = ["nms"]

# The boxes that are compared with all later ones at a time, so that memory stays linear.
_BLOCK = 64


def _nms_reference(boxes: Array, scores: Array, iou_threshold: float) -> Array:
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    ranks = [(0, 0) if math.isnan(score) else (1, -score) for score in scores]
    kept: list[int] = []
    for at in sorted(range(len(boxes)), key=ranks.__getitem__):
        starts = np.maximum(boxes[kept, :2], boxes[at, :2])
        shared = np.maximum(np.minimum(boxes[kept, 2:], boxes[at, 2:]) - starts, 0).prod(1)
        if not (shared / (areas[kept] + areas[at] - shared) > iou_threshold).any():
            kept.append(at)
    return np.array(kept, np.int64)


def _nms_type(**_: Any) -> TensorType:
    return TensorType("int64", (None,))


@op(_nms_reference, result=_nms_type, aliases="none")
def nms(x: Tensor, /, scores: Tensor, iou_threshold: float) -> Tensor:
    """torchvision's non-maximum suppression: the indices of the boxes that stay, the best first.

    `x` has rows (x1, y1, x2, y2). A box goes if its intersection over union with a better one that
    stays is above `iou_threshold`. Scores rank as in `sort`: NaN first, and equal ones in order.

    >>> boxes = tc.asarray([[0.0, 0.0, 4.0, 4.0], [0.0, 0.0, 4.0, 3.0], [5.0, 5.0, 6.0, 6.0]])
    >>> tc.nms(boxes, tc.asarray([0.5, 0.9, 0.7]), 0.5)
    array([1, 2])
    """
    checks.tensor(scores, "scores")
    checks.floats(boxes=x, scores=scores)
    if len(x.shape) != 2 or x.shape[1] != 4:
        raise ArgumentError(f"boxes must have shape (count, 4); got {tuple(x.shape)}")
    checks.shape_of(scores, "scores", (x.shape[0],))
    threshold = float(checks.number(iou_threshold, "iou_threshold"))
    if not 0 <= threshold <= 1:
        raise ArgumentError(f"iou_threshold must be from 0 to 1; got {threshold}")
    return _nms(ops.stop_gradient(x), ops.stop_gradient(scores), threshold=threshold)


@composite
def _nms(boxes: Tensor, scores: Tensor, *, threshold: float) -> Tensor:
    order = ops.sort(scores, descending=True).indices
    boxes = ops.index_select(widened(boxes), 0, order)
    if dtype_of(boxes) == "float32":
        # torchvision compares in float64. The next float32 below gives the same answers.
        fraction, exponent = math.frexp(threshold)
        threshold = math.ldexp(math.floor(fraction * 2**24), exponent - 24)
    waiting = ops.ones(boxes.shape[0], dtype="float32", like=boxes)
    settled = [part_of(waiting, 0, 0, 0)]
    while count := min(boxes.shape[0], _BLOCK):
        rest = boxes.shape[0] - count
        beats = cast(ops.gt(_overlaps(part_of(boxes, 0, 0, count), boxes), threshold), "float32")
        stays = _staying(part_of(waiting, 0, 0, count), ops.triu(part_of(beats, 1, 0, count), 1))
        settled.append(stays)
        waiting = part_of(_unbeaten(waiting, stays, beats), 0, count, rest)
        boxes = part_of(boxes, 0, count, rest)
    return ops.getitem(order, ops.gt(ops.cat(settled), 0))


def _overlaps(boxes: Tensor, others: Tensor) -> Tensor:
    """The intersection over union of each pair."""
    both = ops.unbind(ops.unsqueeze(boxes, 1), 2), ops.unbind(others, 1)
    areas = [ops.mul(ops.sub(x2, x1), ops.sub(y2, y1)) for x1, y1, x2, y2 in both]
    pairs = list(zip(*both, strict=True))
    width, height = (
        ops.relu(ops.sub(ops.minimum(*pairs[axis + 2]), ops.maximum(*pairs[axis])))
        for axis in (0, 1)
    )
    shared = ops.mul(width, height)
    return ops.div(shared, ops.sub(ops.add(*areas), shared))


def _unbeaten(candidates: Tensor, winners: Tensor, beats: Tensor) -> Tensor:
    """All of these hold 0 and 1."""
    return ops.relu(ops.sub(candidates, ops.matmul(winners, beats)))


def _staying(candidates: Tensor, beats: Tensor) -> Tensor:
    """Each round settles at least one more box. It stops early where the values can be read."""
    stays = candidates
    for _ in range(candidates.shape[0] - 1):
        before, stays = stays, _unbeaten(candidates, stays, beats)
        if upper_bound(ops.add(ops.abs(ops.sub(stays, before)), 1), ceiling=2) == 1:
            break
    return stays
