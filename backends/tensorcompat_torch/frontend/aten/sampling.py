"""Reading images at places that a tensor gives, and choosing among boxes."""

from __future__ import annotations

from typing import Any

from tensorcompat.porting.frontend import Length, Lengths
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

_MODES = ("bilinear", "nearest", "bicubic")
_PADDINGS = ("zeros", "border", "reflection")


@translates("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def _grid_sample(
    g: Writer, x: Operand, grid: Operand, mode: int, padding: int, aligned: bool
) -> Value:
    return g.grid_sample(x, grid, _MODES[mode], _PADDINGS[padding], aligned)


@translates("affine_grid_generator")
def _affine_grid(g: Writer, theta: Operand, size: Lengths, aligned: bool) -> Value:
    return g.affine_grid(theta, tuple(size), aligned)


@translates("torchvision::roi_align")
def _roi_align(
    g: Writer,
    x: Operand,
    boxes: Operand,
    scale: float,
    height: Length,
    width: Length,
    *options: Any,
) -> Value:
    return g.roi_align(x, boxes, (height, width), scale, *options)


@translates("torchvision::deform_conv2d")
def _deformable_convolution(
    g: Writer,
    x: Operand,
    weight: Operand,
    offset: Operand,
    mask: Operand | None,
    bias: Operand | None,
    *options: Any,
) -> Value:
    strides, pads, dilations, has_mask = options[0:2], options[2:4], options[4:6], options[8]
    return g.deform_conv2d(
        x, offset, weight, bias, strides, pads, dilations, mask if has_mask else None
    )


@translates("torchvision::nms")
def _nms(g: Writer, boxes: Operand, scores: Operand, threshold: float) -> Value:
    return g.nms(boxes, scores, threshold)
