"""Resizing, and sampling at given positions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat.porting.frontend import (
    Length,
    Number,
    UntranslatableError,
    Value,
    always_equal,
    symbolic,
)
from tensorcompat_nnabla.frontend.axes import moved
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates
from tensorcompat_nnabla.frontend.translations.activations import clipped
from tensorcompat_nnabla.frontend.translations.arithmetic import absolute

Sizes = Sequence[int]
# Along a longer one, nnabla's float32 positions drift from the op's, so they are made as it does.
_LONGEST_AXIS = 512
_ONNX_ROUNDINGS: dict[str, Any] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
}


def _first(x: Operand, rank: int, channel_last: bool) -> Operand:
    """With the channels before the last `rank` axes."""
    return moved(x, -1, -rank - 1) if channel_last else x


def _back(y: Value, x: Operand, rank: int, channel_last: bool) -> Value:
    return moved(Operand(y, shape=x.shape), -rank - 1, -1) if channel_last else y


@translates("Unpooling")
def _unpooling(g: Writer, x: Operand, *, kernel: Sizes, channel_last: bool = False) -> Value:
    y: Value = _first(x, len(kernel), channel_last)
    if len(kernel) == x.ndim - 2 <= 2 and all(size.bit_count() == 1 for size in kernel):
        y = g.interpolate(y, scale_factor=tuple(map(float, kernel)))
    else:
        for axis, size in enumerate(kernel, -len(kernel)):
            y = g.index_select(y, axis, g.floor_divide(g.arange(g.size(y, axis) * size), size))
    return _back(y, x, len(kernel), channel_last)


@translates("Interpolate")
def _interpolate(
    g: Writer,
    x: Operand,
    *,
    output_size: Sizes,
    mode: str,
    align_corners: bool,
    half_pixel: bool = False,
    half_pixel_for_nn: bool = False,
    channel_last: bool = False,
) -> Value:
    if mode not in ("linear", "nearest"):
        raise UntranslatableError(f"nnabla has no mode {mode!r} for it")
    rank, is_centred = len(output_size), half_pixel_for_nn and mode == "nearest"
    source = _first(x, rank, channel_last)
    y: Value = source
    # Whether the op finds nnabla's positions depends on the sizes, so these must be known.
    is_known = not symbolic.variables_in((source.shape[-rank:], output_size))
    has_op = rank == x.ndim - 2 <= 3 and is_known and min(output_size) > 1
    name = {1: "linear", 2: "bilinear"}.get(rank, "trilinear")
    is_linear_op = has_op and mode == "linear" and max(source.shape[2:]) <= _LONGEST_AXIS
    if is_linear_op and align_corners != half_pixel:
        y = g.interpolate(y, tuple(output_size), mode=name, align_corners=align_corners)
    elif is_linear_op and not align_corners:
        # With one more element in the input and output, aligned corners give nnabla's positions.
        longer = g.pad(y, (0, 1) * rank, mode="replicate")
        y = g.interpolate(longer, tuple(n + 1 for n in output_size), mode=name, align_corners=True)
        y = g.getitem(y, (..., *[slice(None, -1)] * rank))
    elif (
        has_op
        and mode == "nearest"
        and not (align_corners or half_pixel or is_centred)
        and all(map(_rounds_exactly, source.shape[2:], output_size))
    ):
        y = g.interpolate(y, tuple(output_size))
    else:
        for axis, new in enumerate(output_size, -rank):
            old = g.size(source, axis)
            if is_centred:
                positions = _positions(g, new, old / new, 0.5)
            else:
                scale = (old - 1) / symbolic.larger(new - 1, 1) if align_corners else old / new
                if symbolic.variables_in(new):
                    scale = g.calculate("choose", g.calculate("eq", new, 1), 0.0, scale)
                elif new == 1:
                    scale = 0.0
                positions = _positions(g, new, scale, 0.5 * half_pixel)
                positions = g.relu(positions - 0.5) if half_pixel else positions
            y = _resampled(g, y, axis, positions, old, mode)
    return _back(y, x, rank, channel_last)


def _rounds_exactly(old: int, new: int) -> bool:
    """Whether float32 finds the same nearest elements as exact arithmetic."""
    found = np.arange(new, dtype=np.float32) * (np.float32(old) / np.float32(new))
    return np.array_equal(found.astype(int), np.arange(new) * old // new)


def _positions(g: Writer, count: int, scale: Number, offset: float) -> Value:
    counted = g.arange(count, dtype="float32")
    return (counted + offset if offset else counted) * g.full((), scale, dtype="float32")


def _resampled(g: Writer, x: Value, axis: int, at: Value, size: Length, mode: str) -> Value:
    if mode == "linear":
        return g.interpolate_at(x, axis, at)
    return g.index_select(x, axis, g.clamp(g.astype(at, "int64"), 0, size - 1))


@translates("ONNXResize", takes=[Kind.FIXED])
def _onnx_resize(
    g: Writer,
    x: Operand,
    *,
    scales: Sequence[float],
    sizes: Sizes,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    **_: object,
) -> Value:
    if mode == "cubic" or coordinate_transformation_mode == "tf_crop_and_resize":
        raise UntranslatableError("a port resizes only whole axes, by 'nearest' or 'linear'")
    y: Value = x
    for axis, old in enumerate(x.shape):
        if always_equal(sizes[axis], old) if sizes else scales[axis] == 1:
            continue
        # nnabla finds the size and the positions in float32, which formulas of sizes cannot.
        old, asked = symbolic.specialized((old, (sizes or scales)[axis]))
        scale = np.float32(asked) / np.float32(old if sizes else 1)
        new = asked if sizes else int(np.float32(old) * scale)
        if scale != 1:
            at = _onnx_positions(old, new, scale, coordinate_transformation_mode)
            at = _ONNX_ROUNDINGS[nearest_mode](at.astype("float64")) if mode == "nearest" else at
            y = _resampled(g, y, axis, g.constant(at.astype("float32")), old, mode)
    return y


def _onnx_positions(old: int, new: int, scale: np.float32, convention: str) -> Any:
    outputs = np.arange(new, dtype="float32")
    if new == 1 and convention in ("align_corners", "pytorch_half_pixel"):
        return outputs
    if convention == "align_corners":
        return outputs * np.float32(old - 1) / np.float32(new - 1)
    if convention == "asymmetric":
        return outputs / scale
    return (outputs + 0.5) / scale - 0.5 * (convention != "tf_half_pixel_for_nn")


@translates("AffineGrid")
def _affine_grid(g: Writer, theta: Operand, *, size: Sizes, align_corners: bool) -> Value:
    return g.affine_grid(theta, (g.size(theta, 0), 1, *size), align_corners)


@translates("WarpByGrid")
def _warp_by_grid(
    g: Writer,
    x: Operand,
    grid: Operand,
    *,
    mode: str,
    padding_mode: str,
    align_corners: bool,
    channel_last: bool,
) -> Value:
    rank = x.ndim - 2
    image, places = _first(x, rank, channel_last), []
    if (mode, padding_mode) == ("linear", "zero"):
        return _back(g.grid_sample(image, grid, align_corners=align_corners), x, rank, channel_last)
    # Unlike `grid_sample`, it passes a gradient on the border, and rounds a tie away from zero.
    for at, size in enumerate(g.sizes(image, range(x.ndim - 1, 1, -1))):
        unit = (g.getitem(grid, (..., at)) + 1.0) * 0.5
        place = unit * (size - 1) if align_corners else unit * size - 0.5
        if padding_mode == "reflect":
            low, span = (0.0, size - 1) if align_corners else (-0.5, size)
            folded = g.remainder(place - low, g.calculate("max", 2 * span, 1))
            place = -absolute(g, folded - span) + (span + low)
        if padding_mode != "zero":
            place = clipped(g, place, 0.0, g.calculate("float", size - 1))
        places.append(g.stop_gradient(place) if mode == "nearest" else place)
    y = g.sample_pixels(image, g.stack(places, -1), "bilinear" if mode == "linear" else mode)
    return _back(y, x, rank, channel_last)


@translates("WarpByFlow")
def _warp_by_flow(g: Writer, x: Operand, flow: Operand) -> Value:
    places = []
    for at, size in enumerate(g.sizes(x, (3, 2))):
        place = g.part(flow, 1, at) + g.along(g.arange(size, dtype="float32"), 1 - at, 2)
        # The first pixel passes a gradient to the flow, and the last does not.
        last = g.calculate("float", size - 1)
        places.append(g.where(g.ge(place, last), last, g.where(g.lt(place, 0.0), 0.0, place)))
    return g.sample_pixels(x, g.stack(places, -1))


@translates("DeformableConvolution")
def _deformable_convolution(
    g: Writer,
    x: Operand,
    weight: Operand,
    offset: Operand,
    *rest: Operand,
    base_axis: int,
    pad: Sizes,
    stride: Sizes,
    dilation: Sizes,
    channel_last: bool,
    **_: object,
) -> Value:
    """Its offsets and mask have the size of the input, and a window reads those at its start."""
    if channel_last or x.ndim != 4 or base_axis % 4 != 1:
        raise UntranslatableError("nnabla runs it only on (batch, channels, height, width)")
    kernel, key, starts = weight.shape[2:], [], []
    for dim, taps in enumerate(kernel):
        if (unread := dilation[dim] * (taps - 1) - 2 * pad[dim]) < 0:
            raise UntranslatableError("with so wide a pad, nnabla reads beyond the offsets")
        key.append(slice(None, -unread or None, stride[dim]))
    shifts = g.getitem(offset, (..., *key))
    batch, count, *sizes = g.sizes(shifts, range(4))
    for dim, taps in enumerate(kernel):
        windows = g.along(g.arange(sizes[dim]) * stride[dim] - pad[dim], dim, 2)
        start = g.along(g.arange(taps) * dilation[dim], dim, 4) + windows
        starts.append(g.broadcast_to(start, (*kernel, *sizes)))
    # A tap that lies exactly one pixel before the image passes no gradient to its offset.
    pairs = g.reshape(shifts, (batch, -1, *kernel, 2, *sizes))
    pairs = g.where(g.eq(pairs + g.stack(starts, 2), -1), g.stop_gradient(pairs), pairs)
    mask = next((g.getitem(y, (..., *key)) for y in rest if y.ndim > 1), None)
    bias = next((y for y in rest if y.ndim == 1), None)
    geometry = tuple(stride), tuple(pad), tuple(dilation)
    return g.deform_conv2d(
        x, g.reshape(pairs, (batch, count, *sizes)), weight, bias, *geometry, mask
    )


@translates("RoiAlign", takes=[Kind.FLOAT, Kind.FIXED])
def _roi_align(
    g: Writer,
    x: Operand,
    boxes: Operand,
    *,
    output_size: Sizes,
    spatial_scale: Sequence[float],
    sampling_ratio: int,
    channel_last: bool,
) -> Value:
    down, across = spatial_scale
    scaled = boxes * g.constant(np.array([1, across, down, across, down], "float32"))
    image = _first(x, 2, channel_last)
    y = g.roi_align(image, scaled, tuple(output_size), 1.0, sampling_ratio, aligned=True)
    return _back(y, x, 2, channel_last)
