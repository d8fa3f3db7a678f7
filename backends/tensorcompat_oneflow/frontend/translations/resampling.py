"""Interpolation, and sampling on a grid."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat.porting.frontend import Value, always_equal, symbolic
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.translations.table import TABLE, channels_first

_SCALES = {
    1: ("scale_factor",),
    2: ("height_scale", "width_scale"),
    3: ("depth_scale", "height_scale", "width_scale"),
}
# Stands for any length that an axis may have.
_LONGEST_AXIS = 2**18


def _upsample(mode: str, g: Writer, x: Operand, *args: Any, **kwargs: Any) -> Value:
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
    if (
        mode == "nearest"
        and x.ndim < 5
        and (shifted or not all(_op_agrees(*each) for each in axes))
    ):
        return _nearest(g, x, axes)
    if not shifted or aligned or mode in ("nearest", "bicubic"):
        asked, corners = None if factors else sizes, None if mode == "nearest" else aligned
        if mode == "linear":  # Unlike the other kernels, it rounds only the step to float32.
            return g.interpolate_exactly(x, asked, factors, mode, corners, rounded_step=True)
        return g.interpolate(x, asked, factors, mode, corners)
    y: Value = x
    for dim, (_, size, factor) in enumerate(symbolic.specialized(axes), 2):
        centres = (np.arange(size) + 0.5) / factor - 0.5
        y = g.interpolate_at(y, dim, g.constant(centres.astype(x.dtype)))
    return y


def _op_agrees(length: int, size: int, factor: float | None) -> bool:
    """Whether the op, with its step in float32, picks the elements that a float64 step does."""
    if factor is None and symbolic.variables_in((length, size)):
        return any(always_equal(size, length * 2**doublings) for doublings in range(6))
    # The op takes a factor just above 2 for 2, if it doubles the length.
    if symbolic.variables_in(factor) or (factor and 2 < factor < 2.5):
        return False
    step = length / size if factor is None else 1 / factor
    outputs = np.arange(_LONGEST_AXIS if symbolic.variables_in(size) else size)
    narrow, wide = outputs.astype("float32") * np.float32(step), (outputs * step).astype("float32")
    return np.array_equal(np.floor(narrow), np.floor(wide))


def _nearest(g: Writer, x: Value, axes: Sequence[tuple[int, int, float | None]]) -> Value:
    for dim, (length, size, factor) in enumerate(axes, 2):
        if factor is None:
            index = g.floor_divide(g.arange(size) * length, size)
        else:
            places = g.astype(g.arange(size, dtype="float64") * (1 / factor), "float32")
            index = g.clamp(g.astype(places, "int64"), max=length - 1)
        x = g.index_select(x, dim, index)
    return x


for _mode, _ranks in {"nearest": "123", "linear": "1", "bilinear": "2", "bicubic": "2"}.items():
    TABLE.update({f"upsample_{_mode}_{n}d": functools.partial(_upsample, _mode) for n in _ranks})
TABLE["upsample_trilinear_3d"] = functools.partial(_upsample, "trilinear")


@TABLE.register("affine_grid")
def _affine_grid(g: Writer, theta: Operand, size: Sequence[int], align_corners: bool) -> Value:
    return g.affine_grid(theta, (theta.shape[0], *size[1:]), align_corners)


@TABLE.register("grid_sample")
def _grid_sample(
    g: Writer,
    x: Operand,
    grid: Operand,
    interpolation_mode: str,
    padding_mode: str,
    align_corners: bool,
) -> Value:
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
