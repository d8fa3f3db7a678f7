"""Non-maximum suppression."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.grids import widened
from tensorcompat.ops.movement import part_of
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.ops.regions import upper_bound

__all__ = ["nms", "nms_mask"]

# The boxes that are compared with all later ones at a time, so that memory stays linear.
_BLOCK = 64


def _nms_reference(boxes: Array, scores: Array, iou_threshold: float, fast: bool = False) -> Array:
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    ranks = [(0, 0) if math.isnan(score) else (1, -score) for score in scores]
    order = sorted(range(len(boxes)), key=ranks.__getitem__)
    kept: list[int] = []
    for rank, at in enumerate(order):
        rivals = order[:rank] if fast else kept
        starts = np.maximum(boxes[rivals, :2], boxes[at, :2])
        shared = np.maximum(np.minimum(boxes[rivals, 2:], boxes[at, 2:]) - starts, 0).prod(1)
        if not (shared / (areas[rivals] + areas[at] - shared) > iou_threshold).any():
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
    threshold = _checked_threshold(x, scores, iou_threshold)
    if len(x.shape) != 2:
        raise ArgumentError(f"boxes must have shape (count, 4); got {tuple(x.shape)}")
    return _nms(ops.stop_gradient(x), ops.stop_gradient(scores), threshold=threshold)


def _nms_mask_reference(
    boxes: Array, scores: Array, iou_threshold: float, fast: bool = False
) -> Array:
    mask = np.zeros(scores.shape, bool)
    for row in np.ndindex(*scores.shape[:-1]):
        mask[row][_nms_reference(boxes[row], scores[row], iou_threshold, fast)] = True
    return mask


def _nms_mask_type(scores: TensorType, **_: Any) -> TensorType:
    return scores.with_dtype("bool")


@op(_nms_mask_reference, result=_nms_mask_type, aliases="none")
def nms_mask(x: Tensor, /, scores: Tensor, iou_threshold: float, *, fast: bool = False) -> Tensor:
    """Whether `nms` keeps each box. It takes batch axes, and its shape does not depend on values.

    With `fast`, as in Fast NMS, a box that goes still removes the worse ones that it overlaps.

    >>> boxes = tc.asarray([[0.0, 0.0, 4.0, 4.0], [0.0, 0.0, 4.0, 3.0], [5.0, 5.0, 6.0, 6.0]])
    >>> tc.nms_mask(boxes, tc.asarray([0.5, 0.9, 0.7]), 0.5)
    array([False,  True,  True])
    """
    threshold = _checked_threshold(x, scores, iou_threshold)
    fast = checks.flag(fast, "fast")
    order, stays = _ranked(ops.stop_gradient(x), ops.stop_gradient(scores), threshold, fast)
    return ops.gather(stays, -1, ops.sort(order).indices)


def _checked_threshold(boxes: Tensor, scores: Tensor, threshold: float) -> float:
    checks.tensor(scores, "scores")
    checks.floats(boxes=boxes, scores=scores)
    if len(boxes.shape) < 2 or boxes.shape[-1] != 4:
        raise ArgumentError(f"boxes must end in the axes (count, 4); got {tuple(boxes.shape)}")
    checks.shape_of(scores, "scores", tuple(boxes.shape)[:-1])
    threshold = float(checks.number(threshold, "iou_threshold"))
    if not 0 <= threshold <= 1:
        raise ArgumentError(f"iou_threshold must be from 0 to 1; got {threshold}")
    return threshold


@composite
def _nms(boxes: Tensor, scores: Tensor, *, threshold: float) -> Tensor:
    return ops.getitem(*_ranked(boxes, scores, threshold, False))


def _ranked(boxes: Tensor, scores: Tensor, threshold: float, fast: bool) -> tuple[Tensor, Tensor]:
    """The boxes' indices from the best to the worst, and whether each of those stays."""
    order = ops.sort(scores, descending=True).indices
    corners = [ops.gather(part, -1, order) for part in ops.unbind(widened(boxes), -1)]
    if dtype_of(boxes) != "float64":
        # torchvision compares in float64. The next float32 below gives the same answers.
        fraction, exponent = math.frexp(threshold)
        threshold = math.ldexp(math.floor(fraction * 2**24), exponent - 24)
    # From here on, the boxes lie in a row of a matrix.
    corners, axis = [ops.unsqueeze(part, -2) for part in corners], len(order.shape)
    waiting = ops.ones_like(corners[0], dtype="float32")
    settled = [part_of(waiting, axis, 0, 0)]
    while count := min(waiting.shape[axis], _BLOCK):
        block = [ops.transpose(part_of(part, axis, 0, count), -1, -2) for part in corners]
        beats = ops.triu(cast(ops.gt(_overlaps(block, corners), threshold), "float32"), 1)
        first = part_of(waiting, axis, 0, count)
        winners = ops.ones_like(first) if fast else _staying(first, part_of(beats, axis, 0, count))
        waiting = _unbeaten(waiting, winners, beats)
        settled.append(part_of(waiting, axis, 0, count))
        rest = waiting.shape[axis] - count
        waiting, *corners = [part_of(part, axis, count, rest) for part in (waiting, *corners)]
    return order, ops.gt(ops.reshape(ops.cat(settled, axis), tuple(order.shape)), 0)


def _overlaps(boxes: Sequence[Tensor], others: Sequence[Tensor]) -> Tensor:
    """The intersection over union of boxes whose corners broadcast."""
    areas = [ops.mul(ops.sub(x2, x1), ops.sub(y2, y1)) for x1, y1, x2, y2 in (boxes, others)]
    pairs = list(zip(boxes, others, strict=True))
    width, height = [
        ops.relu(ops.sub(ops.minimum(*pairs[axis + 2]), ops.maximum(*pairs[axis])))
        for axis in (0, 1)
    ]
    shared = ops.mul(width, height)
    return ops.div(shared, ops.sub(ops.add(*areas), shared))


@composite
def _unbeaten(candidates: Tensor, winners: Tensor, beats: Tensor) -> Tensor:
    """All of these hold 0 and 1."""
    return ops.relu(ops.sub(candidates, ops.matmul(winners, beats)))


def _staying(candidates: Tensor, beats: Tensor) -> Tensor:
    """Each round settles at least one more box. It stops early where the values can be read."""
    stays = candidates
    for _ in range(candidates.shape[-1] - 1):
        before, stays = stays, _unbeaten(candidates, stays, beats)
        if not backend_for(stays).is_compiling() and _are_surely_equal(stays, before):
            break
    return stays


def _are_surely_equal(one: Tensor, other: Tensor) -> bool:
    return bool(upper_bound(ops.add(ops.abs(ops.sub(one, other)), 1), ceiling=2) == 1)
