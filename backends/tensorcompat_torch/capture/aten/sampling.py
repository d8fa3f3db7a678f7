"""Reading images at places that a tensor gives."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tensorcompat_torch.capture.aten.formulas import along, negated_where, saturated
from tensorcompat_torch.capture.aten.resampling import CUBIC, cubic
from tensorcompat_torch.capture.aten.table import Operand, Value, Writer, translates

_LINEAR, _NEAREST, _BICUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)

# An integer position along one axis, and its weight.
Tap = tuple[Any, Any]


@dataclass
class _Axis:
    g: Writer
    length: Any
    padding: int = _ZEROS
    aligned: bool = False

    def in_pixels(self, place: Value) -> Any:
        """From the range of -1 to 1."""
        if self.aligned:
            return (place + 1) / 2 * (self.length - 1)
        return ((place + 1) * self.length - 1) / 2

    def taps(self, place: Value, mode: int) -> list[Tap]:
        g = self.g
        if mode == _BICUBIC:
            places = [g.floor(place) + offset for offset in range(-1, 3)]
            return [
                self._tap(self._folded(at), cubic(g, g.abs(place - at), CUBIC)) for at in places
            ]
        place = self._folded(place)
        if mode == _NEAREST:
            return [self._tap(g.round(place), g.ones_like(place))]
        low = g.floor(place)
        return [self._tap(low, low + 1 - place), self._tap(low + 1, place - low)]

    def _folded(self, place: Value) -> Any:
        g = self.g
        if self.padding == _REFLECTION:
            start = 0.0 if self.aligned else -0.5
            span = g.call("size.max", self.length - 1, 1) if self.aligned else self.length
            offset = negated_where(g, g.lt(place, start), place - start)
            offset = g.remainder(offset, 2 * span)
            place = g.where(g.lt(offset, span), offset, 2 * span - offset) + start
        return place if self.padding == _ZEROS else saturated(g, place, 0, self.length - 1)

    def _tap(self, place: Value, weight: Value) -> Tap:
        g = self.g
        inside = g.logical_and(g.ge(place, 0), g.lt(place, self.length))
        return g.astype(g.where(inside, place, 0.0), "int64"), g.where(inside, weight, 0.0)


def _sampled(g: Writer, pixels: Value, image: Value, axes: Sequence[tuple[Any, list[Tap]]]) -> Any:
    """`pixels` has a row of channels for each pixel of each image. `axes` has lengths and taps."""
    total = None
    for corner in itertools.product(*(taps for _, taps in axes)):
        row = image
        for (length, _), (place, _) in zip(axes, corner, strict=True):
            row = row * length + place
        weight = math.prod((weight for _, weight in corner[1:]), start=corner[0][1])
        term = g.embedding(row, pixels) * g.unsqueeze(weight, -1)
        total = term if total is None else total + term
    return total


def _pixel_rows(g: Writer, x: Value) -> Any:
    return g.flatten(g.transpose(g.flatten(x, 2), 1, 2), 0, 1)


@translates("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def _grid_sample(
    g: Writer, x: Operand, grid: Operand, mode: int, padding: int, aligned: bool
) -> Any:
    batch, _, *lengths = x.shape
    coordinates = g.items(g.unbind(g.flatten(grid, 1, -2), -1), len(lengths))
    axes = [_Axis(g, length, padding, aligned) for length in lengths]
    taps = [
        (axis.length, axis.taps(axis.in_pixels(place), mode))
        for axis, place in zip(axes, reversed(coordinates), strict=True)
    ]
    found = _sampled(g, _pixel_rows(g, x), g.unsqueeze(g.arange(batch), 1), taps)
    return g.reshape(g.transpose(found, 1, 2), g.result.shape)


@translates("affine_grid_generator")
def _affine_grid(g: Writer, theta: Operand, size: Sequence[Any], aligned: bool) -> Any:
    lengths = size[2:]
    columns = [g.ones(lengths, dtype=theta.dtype)]
    for dim, length in enumerate(lengths):
        extent = g.call("size.max", length - 1, 1) if aligned else length
        line = (g.arange(length, dtype=theta.dtype) * 2 - (length - 1)) / extent
        columns.insert(0, g.broadcast_to(along(g, line, dim, len(lengths)), lengths))
    points = g.flatten(g.stack(columns, -1), 0, -2)
    return g.reshape(g.matmul(points, g.transpose(theta, 1, 2)), g.result.shape)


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
        within = along(g, g.arange(kernel[dim]) * dilations[dim], dim, 4)
        starts = along(g, g.arange(sizes[dim]) * strides[dim] - pads[dim], 2 + dim, 4)
        place = g.flatten(shift + (within + starts), 1)
        taps.append((lengths[dim], _Axis(g, lengths[dim]).taps(place, _LINEAR)))
    pixels = _pixel_rows(g, g.reshape(x, (-1, channels // parts, *lengths)))
    found = _sampled(g, pixels, g.unsqueeze(g.arange(batch * parts), 1), taps)
    found = found * g.reshape(mask, (batch * parts, -1, 1)) if use_mask else found
    columns = g.reshape(g.transpose(found, 1, 2), (batch, -1, *sizes))
    filters = g.reshape(weight, (weight.shape[0], -1, 1, 1))
    return g.conv2d(columns, filters, bias, groups=groups)
