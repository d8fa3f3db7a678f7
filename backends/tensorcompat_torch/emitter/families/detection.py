"""torchvision's ops on boxes, in torch alone."""

from __future__ import annotations

from typing import Any

from tensorcompat.codegen.syntax import Code
from tensorcompat_torch.emitter.entries import Entry, passed_to, per_axis


def _roi_align(op: str, output_size: Any, **arguments: Any) -> Code:
    return passed_to(op)(op, **arguments, output_size=per_axis(output_size, 2))


ENTRIES: dict[str, Entry] = {
    "nms": passed_to("nms"),
    "nms_mask": passed_to("nms_mask"),
    "roi_align": _roi_align,
}


HELPERS = {
    "nms": '''
def nms(boxes, scores, iou_threshold):
    """torchvision's: the indices of the boxes that stay, the best first."""
    order = scores.argsort(dim=-1, descending=True, stable=True)
    return order[nms_mask(boxes, scores, iou_threshold)[order]]
''',
    "nms_mask": '''
def nms_mask(boxes, scores, iou_threshold, fast=False):
    """Whether each box stays. With `fast`, one that goes still removes the worse ones."""
    if boxes.shape[:-1] != scores.shape:
        raise ValueError("each box must have one score")
    order = scores.argsort(dim=-1, descending=True, stable=True)
    boxes = boxes.detach().to(torch.promote_types(boxes.dtype, torch.float32))
    starts, ends = boxes.take_along_dim(order[..., None], -2).movedim(-2, 0).split(2, -1)
    areas = (ends - starts).prod(-1)
    stays = torch.ones_like(areas, dtype=torch.bool)
    for at in range(len(areas) - 1):
        later = slice(at + 1, None)
        shared = (ends[later].minimum(ends[at]) - starts[later].maximum(starts[at])).relu().prod(-1)
        overlaps = shared / (areas[at] + areas[later] - shared)
        stays[later] &= ~((overlaps.double() > iou_threshold) & (stays[at] | fast))
    return stays.movedim(0, -1).gather(-1, order.argsort())
''',
    "bin_weights": '''
def bin_weights(start, end, bins, length, sampling_ratio, aligned):
    """As (boxes, bins, length): how much each pixel of one axis counts in each bin."""
    width = (end - start if aligned else (end - start).clamp(min=1)) / bins
    counts = torch.full_like(width, sampling_ratio) if sampling_ratio > 0 else width.ceil()
    samples = torch.arange(int(counts.max().clamp(min=0)), device=width.device)
    places = start + torch.arange(bins, device=width.device)[:, None] * width
    places = places + (samples + 0.5) * width / counts.clamp(min=1)
    shares = ((samples < counts) & (places >= -1) & (places <= length)) / counts.clamp(min=1)
    places = places.clamp(0, length - 1)
    weights = width.new_zeros(len(width), bins, length + 1)
    weights.scatter_add_(2, places.long(), shares * (1 - places.frac()))
    return weights.scatter_add_(2, places.long() + 1, shares * places.frac())[..., :length]
''',
    "roi_align": '''
def roi_align(x, boxes, output_size, spatial_scale=1.0, sampling_ratio=-1, aligned=False):
    """torchvision's: for each bin of each box, the mean of bilinear samples of x."""
    if not torch.is_tensor(boxes):
        boxes = torch.cat([F.pad(own, (1, 0), value=image) for image, own in enumerate(boxes)])
    boxes = boxes.detach().to(torch.promote_types(boxes.dtype, torch.float32))
    if not ((boxes[:, 0] > -1) & (boxes[:, 0] < len(x))).all():
        raise ValueError(f"each box must name one of the {len(x)} images")
    images, corners = boxes[:, 0].long(), boxes[:, 1:] * spatial_scale - 0.5 * aligned
    y = x.new_full((len(boxes), x.shape[1], *output_size), torch.nan)
    is_finite = corners.isfinite().all(1)
    for image in images[is_finite].unique().tolist():
        own = is_finite & (images == image)
        left, top, right, bottom = corners[own][..., None, None].unbind(1)
        rows = bin_weights(top, bottom, output_size[0], x.shape[2], sampling_ratio, aligned)
        columns = bin_weights(left, right, output_size[1], x.shape[3], sampling_ratio, aligned)
        strips = torch.einsum("nih,chw->nciw", rows.to(x.dtype), x[image])
        y[own] = torch.einsum("nciw,njw->ncij", strips, columns.to(x.dtype)).to(x.dtype)
    return y
''',
}
