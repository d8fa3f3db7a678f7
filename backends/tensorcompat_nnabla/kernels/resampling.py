"""Interpolation and region pooling."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat.extend import MOST_FLOAT32_TERMS, Shape, Tensor, follows_sizes, ops
from tensorcompat_nnabla import functions as F, guards, settings
from tensorcompat_nnabla.kernels.reductions import pieces
from tensorcompat_nnabla.kernels.tables import KERNELS

Scales = tuple[float | None, ...]

# nnabla visits every sample of a box, also those far outside the image.
_LARGEST_SIDE = 2**16
# The samples of a bin go into one running sum. This many equal ones lose up to 6e-5.
_MOST_SAMPLES = 4096
# So do the gradients of all boxes.
_MOST_BOXES = 256


@KERNELS.register("resize_nearest")
def _resize_nearest(x: Tensor, *, sizes: Shape, scales: Scales, centred: bool) -> Any:
    factors = [size / length for length, size in zip(x.shape[2:], sizes, strict=True)]
    # Only for these factors is PyTorch's float32 arithmetic sure to repeat each element equally.
    if not follows_sizes(x, sizes, scales) or any(f not in (1, 2, 4, 8, 16, 32) for f in factors):
        return NotImplemented
    if x.need_grad and math.prod(factors) > MOST_FLOAT32_TERMS:
        return NotImplemented
    return F.unpooling(x, [int(factor) for factor in factors])


@KERNELS.register("resize_short")
def _resize_short(
    x: Tensor, *, kind: str, sizes: Shape, scales: Scales, aligned: bool, antialias: bool
) -> Any:
    if antialias or kind != "linear":
        return NotImplemented
    # Quirk: a lone output takes the first element, and not the middle one.
    if not (aligned or (follows_sizes(x, sizes, scales) and min(sizes) > 1)):
        return NotImplemented
    return F.interpolate(
        x, output_size=sizes, mode="linear", align_corners=aligned, half_pixel=not aligned
    )


@KERNELS.register("upper_bound")
def _upper_bound(x: Tensor, *, ceiling: int) -> Any:
    if not settings.is_eager():
        return NotImplemented
    return int(min(ceiling, x.data.get_data("r").max(initial=1)))


def _unaligned(starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """Corners that give a box of at least one pixel, once nnabla has moved them by half a pixel."""
    short = ops.le(ops.sub(ends, starts), 1)
    starts, ends = ops.add(starts, 0.5), ops.add(ops.maximum(ends, ops.add(starts, 1)), 0.5)
    # A side that rounding has made longer than one pixel would be sampled twice.
    grown = ops.gt(ops.sub(ops.sub(ends, 0.5), ops.sub(starts, 0.5)), 1)
    trimmed = ops.sub(ends, ops.mul(ops.add(ops.abs(ends), 1), 2.0**-22))
    return starts, ops.where(ops.logical_and(short, grown), trimmed, ends)


def _most_samples(x: Tensor, sides: Tensor, bins: Shape) -> int:
    """About how many samples within the image a bin may take, if it takes one for each pixel."""
    extent = x.shape[2:]
    # The boxes of a static graph are not known yet, but seldom much larger than the image.
    longest = sides.data.get_data("r").max(0)[::-1] if settings.is_eager() else extent
    return int(np.fmin(extent, np.divide(longest, bins)).clip(1).prod())


@KERNELS.register("roi_align")
def _roi_align(
    x: Tensor,
    images: Tensor,
    corners: Tensor,
    *,
    bins: Shape,
    scale: float,
    ratio: int,
    aligned: bool,
) -> Any:
    starts, ends = ops.split(ops.mul(corners, scale), 2, 1)
    if not aligned:  # nnabla's function always aligns.
        starts, ends = _unaligned(starts, ends)
    sides = ops.sub(ends, starts)
    if (ratio**2 or _most_samples(x, sides, bins)) > _MOST_SAMPLES:
        return NotImplemented
    if not ratio:
        too_large = F.greater_scalar(sides, _LARGEST_SIDE)
        if settings.is_eager() and too_large.data.get_data("r").any():
            return NotImplemented
        complaint = (
            f"roi_align needs a sampling_ratio for a box over {_LARGEST_SIDE} pixels long "
            "in a static nnabla graph"
        )
        ends = F.add2(ends, guards.guarded(too_large, 0, 1, complaint))
    rois = F.concatenate(ops.unsqueeze(images, 1), starts, ends, axis=1).apply(need_grad=False)
    groups = pieces(rois, 0, _MOST_BOXES) if x.need_grad else [rois]
    parts = [
        F.roi_align(F.identity(x) if len(groups) > 1 else x, group, bins, (1.0, 1.0), ratio or -1)
        for group in groups
    ]
    out = F.concatenate(*parts, axis=0) if len(parts) > 1 else parts[0]
    if ratio:
        return out
    # Quirk: a box without area still takes a sample.
    has_area = ops.gt(ops.amin(sides, 1), 0)
    return ops.where(ops.reshape(has_area, (-1, 1, 1, 1)), out, 0)
