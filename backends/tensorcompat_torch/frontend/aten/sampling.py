"""Reading images at places that a tensor gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat.porting.frontend import grids
from tensorcompat_torch.frontend.aten.table import Operand, Writer, translates

_MODES = ("bilinear", "nearest", "bicubic")
_PADDINGS = ("zeros", "border", "reflection")


@translates("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def _grid_sample(
    g: Writer, x: Operand, grid: Operand, mode: int, padding: int, aligned: bool
) -> Any:
    axes = [grids.Axis(g, length, _PADDINGS[padding], aligned) for length in x.shape[2:]]
    found = grids.read_at(g, x, axes, grids.places_in(g, grid, axes), _MODES[mode])
    return g.reshape(found, g.result.shape)


@translates("affine_grid_generator")
def _affine_grid(g: Writer, theta: Operand, size: Sequence[Any], aligned: bool) -> Any:
    return g.reshape(grids.affine_grid(g, theta, theta.dtype, size[2:], aligned), g.result.shape)


@translates("torchvision::roi_align")
def _roi_align(
    g: Writer, x: Operand, boxes: Operand, scale: float, height: Any, width: Any, *options: Any
) -> Any:
    return g.roi_align(x, boxes, (height, width), scale, *options)


@translates("torchvision::deform_conv2d")
def _deformable_convolution(
    g: Writer, x: Operand, weight: Operand, offset: Operand, mask: Any, bias: Any, *options: Any
) -> Any:
    strides, pads, dilations = options[0:2], options[2:4], options[4:6]
    groups, parts, use_mask = options[6:]
    batch, channels, *lengths = x.shape
    kernel, sizes = weight.shape[2:], g.result.shape[2:]
    # Each group of channels that has offsets of its own counts as an image.
    shifts = g.items(g.unbind(g.reshape(offset, (-1, *kernel, 2, *sizes)), 3), 2)
    taps = []
    for dim, shift in enumerate(shifts):
        within = g.along(g.arange(kernel[dim]) * dilations[dim], dim, 4)
        starts = g.along(g.arange(sizes[dim]) * strides[dim] - pads[dim], 2 + dim, 4)
        place = g.flatten(shift + (within + starts), 1)
        taps.append((lengths[dim], grids.Axis(g, lengths[dim]).taps(place)))
    pixels = grids.pixel_rows(g, g.reshape(x, (-1, channels // parts, *lengths)))
    found = grids.sampled(g, pixels, g.unsqueeze(g.arange(batch * parts), 1), taps)
    found = found * g.reshape(mask, (batch * parts, -1, 1)) if use_mask else found
    columns = g.reshape(g.transpose(found, 1, 2), (batch, -1, *sizes))
    filters = g.reshape(weight, (weight.shape[0], -1, 1, 1))
    return g.conv2d(columns, filters, bias, groups=groups)
