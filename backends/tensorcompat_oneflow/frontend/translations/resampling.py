"""Interpolation, and sampling on a grid."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from tensorcompat.porting.frontend import symbolic
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.translations.table import TABLE, channels_first

_SCALES = {
    1: ("scale_factor",),
    2: ("height_scale", "width_scale"),
    3: ("depth_scale", "height_scale", "width_scale"),
}


def _upsample(mode: str, g: Writer, x: Operand, *args: Any, **kwargs: Any) -> Any:
    scales = _SCALES[x.ndim - 2]
    names = (*scales, *["align_corners"] * (mode != "nearest"), "output_size", "data_format")
    given = dict(zip(names, args, strict=False)) | kwargs
    channels_first(given.get("data_format", "channels_first"))
    lengths, aligned, factors = x.shape[2:], bool(given.get("align_corners")), None
    if not (sizes := tuple(map(g.number, given.get("output_size") or ()))):
        factors = tuple(symbolic.apply("float", given[name]) for name in scales)
        sizes = tuple(math.floor(n * by) for n, by in zip(lengths, factors, strict=True))
    if factors and x.ndim < 5 and sizes == lengths:
        return x  # OneFlow copies the input, whatever the factors.
    axes = list(zip(lengths, sizes, factors or [None] * len(sizes), strict=True))
    # The op leaves an axis alone if its length stays. OneFlow moves the samples all the same.
    shifted = any(factor not in (None, 1) and length == size for length, size, factor in axes)
    if not shifted or aligned or mode == "bicubic":
        asked, corners = None if factors else sizes, None if mode == "nearest" else aligned
        if mode == "linear":  # Unlike the other kernels, it rounds only the step to float32.
            return g.interpolate_exactly(x, asked, factors, mode, corners, rounded_step=True)
        return g.interpolate(x, asked, factors, mode, corners)
    y: Any = x
    for dim, (length, size, factor) in enumerate(symbolic.specialized(axes), 2):
        if mode == "nearest":
            places = (np.arange(size) / factor).astype(np.float32).astype(np.int64)
            y = g.index_select(y, dim, g.constant(places.clip(max=length - 1)))
        else:
            centres = (np.arange(size) + 0.5) / factor - 0.5
            y = g.interpolate_at(y, dim, g.constant(centres.astype(x.dtype)))
    return y


for _mode, _ranks in {"nearest": "123", "linear": "1", "bilinear": "2", "bicubic": "2"}.items():
    TABLE.update({f"upsample_{_mode}_{n}d": functools.partial(_upsample, _mode) for n in _ranks})
TABLE["upsample_trilinear_3d"] = functools.partial(_upsample, "trilinear")


@TABLE.register("affine_grid")
def _affine_grid(g: Writer, theta: Operand, size: Any, align_corners: bool) -> Any:
    return g.affine_grid(theta, (theta.shape[0], *size[1:]), align_corners)


@TABLE.register("grid_sample")
def _grid_sample(
    g: Writer, x: Any, grid: Any, interpolation_mode: str, padding_mode: str, align_corners: bool
) -> Any:
    if interpolation_mode != "nearest":
        return g.grid_sample(x, grid, interpolation_mode, padding_mode, align_corners)
    # It rounds a tie away from zero, as `sample_pixels` does.
    places = [
        (unit + 1) / 2 * (length - 1) if align_corners else ((unit + 1) * length - 1) / 2
        for unit, length in zip(
            g.items(g.unbind(grid, -1), x.ndim - 2), x.shape[:1:-1], strict=True
        )
    ]
    return g.sample_pixels(x, g.stack(places, -1), "nearest", padding_mode, align_corners)


@TABLE.register("deform_conv2d")
def _deform_conv2d(
    g: Writer, x: Operand, weight: Operand, offset: Operand, mask: Any, bias: Any, *options: Any
) -> Any:
    strides, pads, dilations, has_mask = options[0:2], options[2:4], options[4:6], options[8]
    return g.deform_conv2d(
        x, offset, weight, bias, strides, pads, dilations, mask if has_mask else None
    )
