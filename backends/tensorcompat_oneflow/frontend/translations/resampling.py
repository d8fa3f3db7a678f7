"""Interpolation, and sampling on a grid."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from tensorcompat.extend import Array
from tensorcompat.porting.frontend import grids, symbolic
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
    if not (shifted or mode in ("bicubic", "trilinear")):
        corners = None if mode == "nearest" else aligned
        if mode == "linear":  # Unlike the bilinear kernel, it rounds only the step to float32.
            asked = None if factors else sizes
            return g.interpolate_exactly(x, asked, factors, mode, corners, rounded_step=True)
        return g.interpolate(x, None if factors else sizes, factors, mode, corners)
    y: Any = x
    axes = symbolic.specialized(axes)
    if mode == "nearest":
        for dim, (length, size, factor) in enumerate(axes, 2):
            places = (np.arange(size) / factor).astype(np.float32).astype(np.int64)
            y = g.index_select(y, dim, g.constant(places.clip(max=length - 1)))
        return y
    for length, size, factor in reversed(axes):
        weights = _weights(length, size, factor, aligned, mode == "bicubic").astype(x.dtype)
        y = g.permute(g.linear(y, g.constant(weights)), (0, 1, x.ndim - 1, *range(2, x.ndim - 1)))
    return y


def _weights(length: int, size: int, factor: float | None, aligned: bool, cubic: bool) -> Array:
    """(size, length): the share that each output takes of each input."""
    outputs = np.arange(size)
    if aligned:
        centres = outputs * (length - 1) / max(size - 1, 1)
    else:
        centres = (outputs + 0.5) / (factor or size / length) - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    gap, slope = np.abs(taps - centres[:, None]), grids.CUBIC
    near = ((slope + 2) * gap - slope - 3) * gap**2 + 1
    far = slope * (((gap - 5) * gap + 8) * gap - 4)
    shares = np.where(gap <= 1, near, far) if cubic else np.maximum(1 - gap, 0)
    weights = np.zeros((size, length))
    np.add.at(weights, (outputs[:, None], taps.clip(0, length - 1).astype(int)), shares)
    return weights


for _mode, _ranks in {"nearest": "123", "linear": "1", "bilinear": "2", "bicubic": "2"}.items():
    TABLE.update({f"upsample_{_mode}_{n}d": functools.partial(_upsample, _mode) for n in _ranks})
TABLE["upsample_trilinear_3d"] = functools.partial(_upsample, "trilinear")


@TABLE.register("affine_grid")
def _affine_grid(g: Writer, theta: Operand, size: Any, align_corners: bool) -> Any:
    grid = grids.affine_grid(g, theta, theta.dtype, size[2:], align_corners)
    return g.reshape(grid, (-1, *size[2:], len(size) - 2))


@TABLE.register("grid_sample")
def _grid_sample(
    g: Writer, x: Any, grid: Any, interpolation_mode: str, padding_mode: str, align_corners: bool
) -> Any:
    axes = [grids.Axis(g, length, padding_mode, align_corners) for length in x.shape[2:]]
    places = grids.places_in(g, grid, axes)
    if interpolation_mode == "nearest":
        pairs = zip(axes, places, strict=True)
        places = [g.rounded_away(axis.folded(place), x.dtype) for axis, place in pairs]
    found = grids.read_at(g, x, axes, places, interpolation_mode)
    return g.reshape(found, (-1, x.shape[1], *grid.shape[1:-1]))
