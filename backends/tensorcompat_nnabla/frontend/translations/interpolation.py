"""Resizing, and sampling at given positions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat.porting.frontend import UntranslatableError, Value, grids, symbolic
from tensorcompat_nnabla.frontend.axes import moved
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates
from tensorcompat_nnabla.frontend.translations.activations import clipped
from tensorcompat_nnabla.frontend.translations.arithmetic import absolute

Sizes = Sequence[int]
# Along a longer one, nnabla's float32 positions drift from the op's, so they are made as it does.
_LONGEST_AXIS = 512


def _first(x: Operand, rank: int, channel_last: bool) -> Operand:
    """With the channels before the last `rank` axes."""
    return moved(x, -1, -rank - 1) if channel_last else x


def _back(y: Value, x: Operand, rank: int, channel_last: bool) -> Any:
    return moved(Operand(y, shape=x.shape), -rank - 1, -1) if channel_last else y


@translates("Unpooling")
def _unpooling(g: Writer, x: Operand, *, kernel: Sizes, channel_last: bool = False) -> Any:
    y: Any = _first(x, len(kernel), channel_last)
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
) -> Any:
    if mode not in ("linear", "nearest"):
        raise UntranslatableError(f"nnabla has no mode {mode!r} for it")
    rank, is_centred = len(output_size), half_pixel_for_nn and mode == "nearest"
    y = source = _first(x, rank, channel_last)
    # Whether the op finds nnabla's positions depends on the sizes, so these must be known.
    is_known = not symbolic.variables_in((source.shape[-rank:], output_size))
    has_op = rank == x.ndim - 2 <= 2 and is_known and min(output_size) > 1
    name = "linear" if rank == 1 else "bilinear"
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
                    scale = g.call("size.choose", g.call("size.eq", new, 1), 0.0, scale)
                elif new == 1:
                    scale = 0.0
                positions = _positions(g, new, scale, 0.5 * half_pixel)
                positions = g.relu(positions - 0.5) if half_pixel else positions
            y = _resampled(g, y, axis, positions, old, is_linear=mode == "linear")
    return _back(y, x, rank, channel_last)


def _rounds_exactly(old: int, new: int) -> bool:
    """Whether float32 finds the same nearest elements as exact arithmetic."""
    found = np.arange(new, dtype=np.float32) * (np.float32(old) / np.float32(new))
    return np.array_equal(found.astype(int), np.arange(new) * old // new)


def _positions(g: Writer, count: int, scale: Any, offset: float) -> Any:
    counted = g.arange(count, dtype="float32")
    return (counted + offset if offset else counted) * g.full((), scale, dtype="float32")


def _resampled(g: Writer, x: Value, axis: int, at: Value, size: Any, *, is_linear: bool) -> Any:
    index = g.astype(at, "int64")
    lower = g.index_select(x, axis, g.clamp(index, max=size - 1))
    if not is_linear:
        return lower
    upper = g.index_select(x, axis, g.clamp(index + 1, max=size - 1))
    share = at - g.floor(at)
    share = g.along(share, 0, -axis)
    return lower * (-share + 1.0) + upper * share


@translates("AffineGrid")
def _affine_grid(g: Writer, theta: Operand, *, size: Sizes, align_corners: bool) -> Any:
    lines: list[Value] = []
    for at, count in enumerate(size):
        line = g.linspace(-1.0, 1.0, count) * (1.0 if align_corners else (count - 1) / count)
        aligned = g.reshape(line, (-1, *[1] * (len(size) - at - 1)))
        lines.insert(0, g.broadcast_to(aligned, tuple(size)))
    points = g.reshape(g.stack([*lines, g.ones(tuple(size))], -1), (-1, len(size) + 1))
    return g.reshape(g.matmul(points, g.transpose(theta, 1, 2)), (-1, *size, len(size)))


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
) -> Any:
    rank = x.ndim - 2
    image, places = _first(x, rank, channel_last), []
    for at, size in enumerate(g.sizes(image, range(2, x.ndim))):
        unit = (g.getitem(grid, (..., rank - 1 - at)) + 1.0) * 0.5
        place = unit * (size - 1) if align_corners else unit * size - 0.5
        if padding_mode == "reflect":
            low, span = (0.0, size - 1) if align_corners else (-0.5, size)
            folded = g.remainder(place - low, g.call("size.max", 2 * span, 1))
            place = -absolute(g, folded - span) + (span + low)
        if padding_mode != "zero":
            place = clipped(g, place, 0.0, g.call("size.float", size - 1))
        places.append(g.rounded_away(g.stop_gradient(place)) if mode == "nearest" else place)
    return _back(_sampled(g, image, places, is_linear=mode != "nearest"), x, rank, channel_last)


@translates("WarpByFlow")
def _warp_by_flow(g: Writer, x: Operand, flow: Operand) -> Any:
    places = []
    for at, size in enumerate(g.sizes(x, (2, 3))):
        own = g.along(g.arange(size, dtype="float32"), at, 2)
        place = g.getitem(flow, (slice(None), 1 - at)) + own
        places.append(clipped(g, place, 0.0, g.call("size.float", size - 1)))
    return _sampled(g, x, places, is_linear=True)


def _sampled(g: Writer, x: Operand, places: Sequence[Value], *, is_linear: bool) -> Any:
    """`places` has the positions along each axis after the channels. Beyond `x` lie zeros."""
    axes = [grids.Axis(g, size) for size in g.sizes(x, range(2, x.ndim))]
    points = [g.flatten(place, 1) for place in places]
    found = grids.read_at(g, x, axes, points, "bilinear" if is_linear else "nearest")
    return g.reshape(found, (*g.sizes(x, (0, 1)), *g.sizes(places[0], range(1, x.ndim - 1))))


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
) -> Any:
    down, across = spatial_scale
    scaled = boxes * g.constant(np.array([1, across, down, across, down], "float32"))
    image = _first(x, 2, channel_last)
    y = g.roi_align(image, scaled, tuple(output_size), 1.0, sampling_ratio, aligned=True)
    return _back(y, x, 2, channel_last)
