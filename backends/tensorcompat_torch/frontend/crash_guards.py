"""Checks that the source's own kernels leave out. Capture runs them on inputs of its own making."""

from __future__ import annotations

from typing import Any

_BOX_POOLS = ("roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool")


def require_safe(op: Any, args: Any) -> None:
    """torchvision reads and writes foreign memory for a box on an image that is not there."""
    if op.namespace != "torchvision" or op.overloadpacket.__name__ not in _BOX_POOLS:
        return
    images, boxes = args[:2]
    if not (boxes.isfinite().all() and ((boxes[:, 0] > -1) & (boxes[:, 0] < len(images))).all()):
        raise IndexError(f"each box must be finite, and lie on one of the {len(images)} images")
