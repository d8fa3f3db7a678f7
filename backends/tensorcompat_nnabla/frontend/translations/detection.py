"""Choosing among a detector's boxes."""

from __future__ import annotations

from tensorcompat.porting.frontend import Value
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates


@translates("NmsDetection2d", takes=[Kind.FIXED])
def _nms_detection(
    g: Writer, x: Operand, *, thresh: float, nms: float, nms_per_class: bool
) -> Value:
    """A row has a box's centre, size and confidence, and then a score for each class."""
    centre, size, confidence, scores = (
        g.part(x, 2, slice(*bounds)) for bounds in ((0, 2), (2, 4), (4, 5), (5, None))
    )
    confidence = g.where(g.lt(confidence, thresh), 0.0, confidence)
    scores = confidence * scores
    scores = g.where(g.lt(scores, thresh), 0.0, scores)
    boxes = g.cat([centre - size / 2, centre + size / 2], 2)
    if nms_per_class:
        by_class = g.transpose(scores, 1, 2)
        boxes = g.broadcast_to(g.unsqueeze(boxes, 1), (*g.sizes(by_class, range(3)), 4))
        stays = g.transpose(g.nms_mask(boxes, by_class, nms), 1, 2)
    else:
        stays = g.unsqueeze(g.nms_mask(boxes, g.squeeze(confidence, 2), nms, fast=True), 2)
        confidence = g.where(stays, confidence, 0.0)
    return g.cat([centre, size, confidence, g.where(stays, scores, 0.0)], 2)
