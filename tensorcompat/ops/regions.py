"""Pooling over boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, trees
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite, composite_with
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.bounds import checked_index
from tensorcompat.ops.convolution import PerAxis
from tensorcompat.ops.movement import narrow, pad_zeros, part_of, take_at
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.ops.result_types import listed

__all__ = ["roi_align"]

# The elements that the decomposition gathers at a time, unless the input has more.
_GATHER_LIMIT = 2**24
_LARGEST_GATHERED_IMAGE = 4096


def _roi_align_reference(
    x: Array,
    boxes: Any,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Array:
    if isinstance(boxes, (tuple, list)):
        boxes = [np.array([image, *box]) for image, own in enumerate(boxes) for box in own]
    bins = np.broadcast_to(output_size, 2)
    out = np.full((len(boxes), x.shape[1], *bins), np.nan)
    for position, box in enumerate(boxes):
        if np.isfinite(box).all():
            left, top, right, bottom = box[1:] * spatial_scale - 0.5 * aligned
            rows = _reference_weights(top, bottom, bins[0], x.shape[2], sampling_ratio, aligned)
            columns = _reference_weights(left, right, bins[1], x.shape[3], sampling_ratio, aligned)
            out[position] = rows @ x[int(box[0])] @ columns.T
    return out


def _reference_weights(
    start: float, end: float, bins: int, length: int, ratio: int, aligned: bool
) -> Array:
    width = (end - start if aligned else max(end - start, 1)) / bins
    samples = ratio if ratio > 0 else math.ceil(width)
    weights = np.zeros((bins, length))
    for i, j in np.ndindex(bins, max(samples, 0)):
        place = start + i * width + (j + 0.5) * width / samples
        if -1 <= place <= length:
            fraction, low = math.modf(min(max(place, 0), length - 1))
            weights[i, int(low)] += (1 - fraction) / samples
            weights[i, min(int(low) + 1, length - 1)] += fraction / samples
    return weights


def _roi_align_type(x: TensorType, boxes: Any, output_size: Any, **_: Any) -> TensorType:
    count = sum(part.shape[0] for part in trees.leaves(boxes))
    return x.with_shape((count, x.shape[1], *listed(output_size, 2)))


@op(_roi_align_reference, result=_roi_align_type, aliases="none", sized_by=["output_size"])
def roi_align(
    x: Tensor,
    /,
    boxes: Tensor | Sequence[Tensor],
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """torchvision's RoIAlign: for each bin of each box, the mean of bilinear samples of `x`.

    `boxes` has rows (image, x1, y1, x2, y2), or is a list with rows (x1, y1, x2, y2) for each
    image. They get no gradient, and one that is not finite gives NaN. A bin takes `sampling_ratio`
    samples along each axis, or if that is not positive its size rounded up. As among torchvision's
    kernels, a value that is not finite may or may not spread to a bin in which its weight is 0.

    >>> image = tc.asarray([[[[0.0, 1.0], [2.0, 3.0]]]])
    >>> tc.roi_align(image, [tc.asarray([[0.0, 0.0, 2.0, 2.0]])], (1, 2), aligned=True)
    array([[[[1., 2.]]]], dtype=float32)
    """
    checks.floats(input=x)
    shape = tuple(x.shape)
    if len(shape) != 4 or any(size == 0 for size in shape[1:]):
        raise ArgumentError(f"input must have 4 axes, none empty but the batch; got shape {shape}")
    bins = checks.per_axis(output_size, "output_size", 2, minimum=1)
    scale = float(checks.number(spatial_scale, "spatial_scale"))
    if not 0 < scale < math.inf:
        raise ArgumentError(f"spatial_scale must be finite and above 0; got {scale}")
    ratio = max(checks.integer(sampling_ratio, "sampling_ratio"), 0)
    aligned = checks.flag(aligned, "aligned")
    images, corners = _images_and_corners(x, boxes)
    count = corners.shape[0]
    checks.allocatable((count, shape[1], *bins), x)
    checks.allocatable((count, *bins, 2 * ratio, 2 * ratio), x)
    # Native kernels turn a NaN into an address, so they get zeros, and NaN is put back after.
    flaws = ops.sum(ops.sub(corners, corners), 1, keepdim=True)
    corners = ops.where(ops.isnan(flaws), 0, corners)
    out = _roi_align(x, images, corners, bins=bins, scale=scale, ratio=ratio, aligned=aligned)
    return ops.add(out, ops.reshape(cast(flaws, dtype_of(out)), (count, 1, 1, 1)))


def _images_and_corners(x: Tensor, boxes: Any) -> tuple[Tensor, Tensor]:
    batch = x.shape[0]
    if not isinstance(boxes, (tuple, list)):
        _check_boxes(x, boxes, "boxes", 5)
        boxes = ops.stop_gradient(boxes)
        images = ops.reshape(narrow(boxes, dim=1, start=0, length=1), (boxes.shape[0],))
        # What a cast makes of these depends on the backend.
        images = ops.where(ops.lt(ops.abs(images), 2.0**24), images, -1)
        return checked_index(images, batch), narrow(boxes, dim=1, start=1, length=4)
    if not 1 <= len(boxes) <= batch:
        raise ArgumentError(
            f"boxes must list at least one tensor, and at most one for each of the {batch} images; "
            f"got {len(boxes)}"
        )
    for image, own in enumerate(boxes):
        _check_boxes(x, own, f"boxes[{image}]", 4)
    parts = [ops.full((own.shape[0],), i, dtype="int64", like=x) for i, own in enumerate(boxes)]
    return ops.cat(parts), ops.stop_gradient(ops.cat(boxes))


def _check_boxes(x: Tensor, boxes: Tensor, name: str, columns: int) -> None:
    checks.tensor(boxes, name)
    checks.floats(input=x, **{name: boxes})
    if len(boxes.shape) != 2 or boxes.shape[1] != columns:
        raise ArgumentError(f"{name} must have shape (count, {columns}); got {tuple(boxes.shape)}")


@composite_with(None)
def upper_bound(x: Tensor, *, ceiling: int) -> int:
    """An integer that no element of `x` exceeds, or `ceiling` if that is less.

    This is always right. A backend that can read the values just now saves work by doing so.
    """
    return ceiling


class _Taps(NamedTuple):
    """Along one axis, what each bin reads. Both have the shape (boxes, bins, taps)."""

    positions: Tensor
    weights: Tensor


@composite
def _roi_align(
    x: Tensor,
    images: Tensor,
    corners: Tensor,
    *,
    bins: Shape,
    scale: float,
    ratio: int,
    aligned: bool,
) -> Tensor:
    count, channels = corners.shape[0], x.shape[1]
    corners = corners if dtype_of(corners) == "float64" else cast(corners, "float32")
    corners = ops.reshape(ops.sub(ops.mul(corners, scale), 0.5 * aligned), (count, 4, 1))
    left, top, right, bottom = ops.split(corners, 1, 1)
    rows = _taps(top, bottom, bins[0], x.shape[2], ratio, aligned)
    columns = _taps(left, right, bins[1], x.shape[3], ratio, aligned)
    if not backend_for(x).is_compiling():
        reach = rows.weights.shape[2], columns.weights.shape[2]
        if reach == tuple(x.shape)[2:] and math.prod(reach) > _LARGEST_GATHERED_IMAGE:
            return _by_products(x, images, rows, columns)
    pixels = ops.permute(x, (0, 2, 3, 1))
    for dim in (1, 2):
        pixels = pad_zeros(pixels, dim=dim, before=0, after=1)
    if backend_for(x).is_compiling():
        return _weighted_sums(pixels, images, *rows, *columns)
    per_box = math.prod(bins) * rows.weights.shape[2] * columns.weights.shape[2] * channels
    step = max(max(_GATHER_LIMIT, math.prod(x.shape)) // per_box, 1)
    checks.allocatable((min(step, count), per_box), x)
    groups = [
        [part_of(part, 0, start, min(step, count - start)) for part in (images, *rows, *columns)]
        for start in range(0, max(count, 1), step)
    ]
    return ops.cat([_weighted_sums(pixels, *group) for group in groups])


def _taps(start: Tensor, end: Tensor, bins: int, length: int, ratio: int, aligned: bool) -> _Taps:
    """A tap without weight reads the zero past the end of the axis, so that no NaN leaks in."""
    side = ops.sub(end, start)
    width = ops.div(side if aligned else ops.clamp(side, 1), bins)
    starts = ops.add(start, ops.mul(ops.reshape(_counting(bins, start), (bins, 1)), width))
    positions, weights = (
        _taps_by_sample(starts, width, length, ratio)
        if ratio
        else _taps_by_pixel(starts, width, length)
    )
    return _Taps(cast(ops.where(ops.gt(weights, 0), positions, length), "int64"), weights)


def _counting(count: int, like: Tensor) -> Tensor:
    return ops.arange(count, dtype=dtype_of(like), like=like)


def _samples(
    starts: Tensor, width: Tensor, numbers: Tensor, total: Any, length: int
) -> tuple[Tensor, Tensor]:
    """Where the samples of these numbers are read, and whether they are near enough to count."""
    places = ops.add(starts, ops.div(ops.mul(ops.add(numbers, 0.5), width), total))
    inside = ops.logical_and(ops.ge(places, -1), ops.le(places, length))
    return ops.clamp(places, 0, length - 1), inside


def _taps_by_sample(starts: Tensor, width: Tensor, length: int, ratio: int) -> _Taps:
    places, inside = _samples(starts, width, _counting(ratio, starts), ratio, length)
    low = ops.floor(places)
    fraction = ops.sub(places, low)
    shares = [ops.where(inside, share, 0) for share in (ops.sub(1, fraction), fraction)]
    return _Taps(ops.cat([low, ops.add(low, 1)], 2), ops.div(ops.cat(shares, 2), ratio))


def _taps_by_pixel(starts: Tensor, width: Tensor, length: int) -> _Taps:
    """The number of samples depends on the values, but that of the pixels has a bound."""
    reach = upper_bound(ops.add(ops.ceil(width), 2), ceiling=length)
    positions = ops.add(ops.clamp(ops.floor(starts), 0, length - 1), _counting(reach, starts))
    pixels, starts, width = (ops.unsqueeze(part, 3) for part in (positions, starts, width))
    total = ops.ceil(width)
    divisor = ops.clamp(total, 1)
    # Samples lie over half a pixel apart, so these few include all that are within one of a pixel.
    spacing = ops.clamp(ops.div(width, divisor), 0.5)
    skipped = ops.floor(ops.sub(ops.div(ops.sub(ops.sub(pixels, 1), starts), spacing), 0.5))
    numbers = ops.add(ops.clamp(skipped, 0), _counting(6, starts))
    places, inside = _samples(starts, width, numbers, divisor, length)
    shares = ops.clamp(ops.sub(1, ops.abs(ops.sub(places, pixels))), 0)
    shares = ops.where(ops.logical_and(inside, ops.lt(numbers, total)), shares, 0)
    return _Taps(positions, ops.sum(ops.div(shares, divisor), 3))


def _by_products(x: Tensor, images: Tensor, rows: _Taps, columns: _Taps) -> Tensor:
    """Where any bin may read a whole image, weights for all pixels take less room than copies."""
    batch, channels, height, width = x.shape
    count, bins = rows.weights.shape[:2]
    down = cast(_spread(rows, height), dtype_of(x))
    across = cast(_spread(columns, width), dtype_of(x))
    chosen = ops.reshape(ops.one_hot(images, batch), (count, 1, batch, 1))
    down = ops.reshape(ops.mul(ops.unsqueeze(down, 2), chosen), (count * bins, batch * height))
    lines = ops.reshape(ops.permute(x, (0, 2, 1, 3)), (batch * height, channels * width))
    strips = ops.reshape(ops.matmul(down, lines), (count, bins * channels, width))
    sums = ops.matmul(strips, ops.transpose(across, 1, 2))
    return ops.transpose(ops.reshape(sums, (count, bins, channels, across.shape[1])), 1, 2)


def _spread(taps: _Taps, length: int) -> Tensor:
    """The weight of each pixel along the axis."""
    like = taps.weights
    zeros = ops.zeros(*like.shape[:2], length + 1, dtype=dtype_of(like), like=like)
    return part_of(ops.scatter_add(zeros, 2, taps.positions, taps.weights), 2, 0, length)


def _weighted_sums(
    pixels: Tensor,
    images: Tensor,
    rows: Tensor,
    row_weights: Tensor,
    columns: Tensor,
    column_weights: Tensor,
) -> Tensor:
    (count, height, row_taps), (_, width, column_taps) = rows.shape, columns.shape
    down, across = (count, height, 1, row_taps, 1), (count, 1, width, 1, column_taps)
    grid = (count, height, width, row_taps, column_taps)
    indices = [
        ops.reshape(ops.broadcast_to(ops.reshape(index, shape), grid), (math.prod(grid),))
        for index, shape in ((images, (count, 1, 1, 1, 1)), (rows, down), (columns, across))
    ]
    cells, taps, channels = count * height * width, row_taps * column_taps, pixels.shape[3]
    weights = ops.mul(ops.reshape(row_weights, down), ops.reshape(column_weights, across))
    sums = ops.matmul(
        ops.reshape(cast(weights, dtype_of(pixels)), (cells, 1, taps)),
        ops.reshape(take_at(pixels, *indices), (cells, taps, channels)),
    )
    return ops.permute(ops.reshape(sums, (count, height, width, channels)), (0, 3, 1, 2))
