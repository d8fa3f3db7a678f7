"""Interpolation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.convolution import PerAxis, check_input_shape
from tensorcompat.ops.filters import RADIUS, Filter, weights_at
from tensorcompat.ops.movement import take_table
from tensorcompat.ops.operands import constant, dtype_of
from tensorcompat.ops.result_types import listed, spatial_axes
from tensorcompat.ops.windows import take_or_zero

__all__ = ["interpolate"]

Interpolation: TypeAlias = Literal[
    "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic", "lanczos", "area"
]

# For each axis, the factor that places the samples, or None for the ratio of the sizes.
Scales: TypeAlias = tuple[float | None, ...]
# What interpolation of float32 rounds to float32 as it places the samples. The op rounds
# nothing, and a port rounds what its source did: the step, or also each position.
Rounding: TypeAlias = Literal["nothing", "step", "positions"]

# The frameworks' kernels misplace a sample by up to 1e-7 times the length of its axis.
_LONGEST_NATIVE_AXIS = 256
# Their gradients keep a running sum over the outputs that read an element.
_MOST_NATIVE_GROWTH = 1024

_RANKS = {
    **dict.fromkeys(("nearest", "nearest-exact", "area"), (3, 4, 5)),
    "linear": (3,),
    **dict.fromkeys(("bilinear", "bicubic", "lanczos"), (4,)),
    "trilinear": (5,),
}
_FILTERS: dict[str, Filter] = {
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "bicubic": "cubic",
    "lanczos": "lanczos",
}


def _interpolate_reference(
    x: Array,
    size: Any = None,
    scale_factor: Any = None,
    mode: Interpolation = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Array:
    asked = np.broadcast_to(scale_factor if size is None else size, x.ndim - 2)
    for dim, value in enumerate(asked.tolist(), 2):
        old = x.shape[dim]
        new = math.floor(old * value) if size is None else value
        by_sizes = size is not None or recompute_scale_factor
        by_sizes = by_sizes or (mode == "nearest" and x.ndim == 4 and new in (old, 2 * old))
        step = old / new if by_sizes else 1 / value
        if mode.startswith("nearest"):
            places = (np.arange(new, dtype="f4") + 0.5 * (mode != "nearest")) * np.float32(step)
            x = np.take(x, np.minimum(places.astype(int), old - 1), dim)
        elif mode == "area":
            spans = [range(i * old // new, -(-(i + 1) * old // new)) for i in range(new)]
            x = np.stack([np.take(x, span, dim).mean(dim) for span in spans], dim)
        elif new != old or (mode == "bicubic" and not antialias):
            step = (old - 1) / (new - 1 or math.inf) if align_corners else step
            matrix = _reference_weights(mode, old, new, step, bool(align_corners), antialias)
            x = np.moveaxis(np.tensordot(matrix, x, (1, dim)), 0, dim)
    return x


def _reference_filter(mode: str, gap: Array, slope: float) -> Array:
    if mode == "lanczos":
        return np.where(gap < 3, np.sinc(gap) * np.sinc(gap / 3), 0)
    if mode != "bicubic":
        return np.maximum(1 - gap, 0)
    near, far = (gap - 1) * ((slope + 2) * gap**2 - gap - 1), slope * (gap - 1) * (gap - 2) ** 2
    return np.select([gap < 1, gap < 2], [near, far])


def _reference_weights(
    mode: str, old: int, new: int, step: float, aligned: bool, antialias: bool
) -> Array:
    matrix = np.zeros((new, old))
    for i, row in enumerate(matrix):
        place = i * step if aligned and not antialias else (i + 0.5) * step - 0.5
        if antialias:
            row += _reference_filter(mode, np.abs(np.arange(old) - place) / max(step, 1), -0.5)
            row /= row.sum()
        elif mode == "bicubic":
            taps = math.floor(place) + np.arange(-1, 3)
            np.add.at(row, taps.clip(0, old - 1), _reference_filter(mode, abs(taps - place), -0.75))
        else:
            fraction, low = math.modf(max(place, 0))
            row[int(low)] += 1 - fraction
            row[min(int(low) + 1, old - 1)] += fraction
    return matrix


def _interpolate_type(x: TensorType, size: Any, scale_factor: Any, **_: Any) -> TensorType:
    if size is None:
        size = [math.floor(old * by) for old, by in spatial_axes(x, x.ndim - 2, scale_factor)]
    return x.with_shape((*x.shape[:2], *listed(size, x.ndim - 2)))


@op(_interpolate_reference, result=_interpolate_type, aliases="first", sized_by=["size"])
def interpolate(
    x: Tensor,
    /,
    size: PerAxis | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: Interpolation = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resamples the axes after (batch, channels) to `size`, or by `scale_factor`.

    `mode` is "nearest", "nearest-exact" or "area" for one to three axes, "linear" for one, and
    "trilinear" for three. For two, "bilinear" and "bicubic" take `antialias`, and "lanczos" needs
    it. Two things differ among PyTorch's own kernels, and so among backends: which of two equally
    near elements is taken on a long axis, and whether a value that is not finite spreads to a
    neighbouring output in which its weight is 0.

    >>> tc.interpolate(tc.asarray([[[0.0, 4.0]]]), scale_factor=2, mode="linear")
    array([[[0., 1., 3., 4.]]], dtype=float32)
    """
    return interpolated(
        x, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias, "nothing"
    )


def interpolated(
    x: Tensor,
    size: PerAxis | None,
    scale_factor: float | Sequence[float] | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
    rounding: Rounding,
) -> Tensor:
    checks.floats(input=x)
    shape = tuple(x.shape)
    mode = checks.choice(mode, "mode", tuple(_RANKS))
    if len(shape) not in _RANKS[mode]:
        ranks = " or ".join(str(rank) for rank in _RANKS[mode])
        raise ArgumentError(f"input must have {ranks} axes for mode {mode!r}; got shape {shape}")
    check_input_shape(len(shape) - 2, shape)
    if mode not in _FILTERS and align_corners is not None:
        raise ArgumentError(f"align_corners needs a mode that interpolates; got mode {mode!r}")
    aligned = _optional_flag(align_corners, "align_corners")
    antialias = checks.flag(antialias, "antialias")
    if antialias and _RANKS[mode] != (4,):
        raise ArgumentError(
            f"antialias needs the mode 'bilinear', 'bicubic' or 'lanczos'; got mode {mode!r}"
        )
    if mode == "lanczos" and (aligned or not antialias):
        raise ArgumentError(
            "the mode 'lanczos' needs antialias=True and align_corners=False; "
            f"got {antialias} and {aligned}"
        )
    recompute = _optional_flag(recompute_scale_factor, "recompute_scale_factor")
    ignored = _ignored_factors(mode, len(shape) - 2, antialias)
    sizes, scales = _sizes_and_scales(shape[2:], size, scale_factor, recompute, ignored)
    checks.allocatable((*shape[:2], *sizes), x)
    if mode == "area":
        pools = ops.adaptive_avg_pool1d, ops.adaptive_avg_pool2d, ops.adaptive_avg_pool3d
        return pools[len(sizes) - 1](x, sizes)
    if mode not in _FILTERS:
        return _resize_nearest(x, sizes=sizes, scales=scales, centred=mode == "nearest-exact")
    placing = {"sizes": sizes, "scales": scales, "aligned": aligned, "antialias": antialias}
    if _suits_native_kernels(x, sizes, scales, aligned):
        return _resize_short(x, kind=_FILTERS[mode], **placing)
    rounding = "nothing" if dtype_of(x) == "float64" else rounding
    return _resize_long(x, kind=_FILTERS[mode], rounding=rounding, **placing)


def _suits_native_kernels(x: Tensor, sizes: Shape, scales: Scales, aligned: bool) -> bool:
    lengths = tuple(x.shape)[2:]
    if any(dtypes.is_symbolic(size) for size in (*lengths, *sizes)):
        return False
    if math.prod(sizes) > _MOST_NATIVE_GROWTH * math.prod(lengths):
        return False
    for length, size, scale in zip(lengths, sizes, scales, strict=True):
        if length <= _LONGEST_NATIVE_AXIS:
            continue
        # To test a ratio of traced sizes would compile a graph for each.
        if (aligned or scale is None) and backend_for(x).is_compiling():
            return False
        # With such a step, as when an image is doubled, float32 holds every position.
        step = _step(length, size, scale, aligned)
        if step * 64 % 1 or step > 16 or length > 2**16:
            return False
    return True


def _step(length: int, size: int, scale: float | None, aligned: bool) -> float:
    if aligned:
        return (length - 1) / (size - 1) if size > 1 else 0.0
    return length / size if scale is None else 1 / scale


def _optional_flag(value: bool | None, name: str) -> bool:
    return value is not None and checks.flag(value, name)


def _sizes_and_scales(
    lengths: Shape, size: PerAxis | None, scale_factor: Any, recompute: bool, ignored: Shape
) -> tuple[Shape, Scales]:
    if (size is None) == (scale_factor is None):
        found = "neither" if size is None else "both"
        raise ArgumentError(f"one of size and scale_factor must be given; got {found}")
    name, asked = ("scale_factor", scale_factor) if size is None else ("size", size)
    given = asked if isinstance(asked, (tuple, list)) else [asked] * len(lengths)
    if len(given) != len(lengths):
        raise ArgumentError(
            f"{name} must be one number, or {len(lengths)} of them; got {checks.describe(asked)}"
        )
    if size is not None:
        if recompute:
            raise ArgumentError("recompute_scale_factor needs scale_factor; got size")
        return checks.per_axis(given, name, len(lengths), minimum=1), (None,) * len(lengths)
    axes = [
        _scaled(length, checks.number(factor, name), ignored)
        for length, factor in zip(lengths, given, strict=True)
    ]
    return tuple(new for new, _ in axes), tuple(None if recompute else scale for _, scale in axes)


def _ignored_factors(mode: str, spatial: int, antialias: bool) -> Shape:
    """PyTorch's kernels ignore a fractional factor that multiplies a size by one of these."""
    if mode == "nearest" and spatial == 2:
        return (1, 2)
    return (1,) if antialias or mode.endswith("linear") else ()


def _scaled(length: int, factor: float, ignored: Shape) -> tuple[int, float | None]:
    if not 0 < factor < 2**31:
        raise ArgumentError(f"scale_factor must be above 0 and below 2**31; got {factor}")
    # Where the product is exact, integers give the same, and torch.export handles them better.
    size = length * int(factor * 64) // 64 if factor * 64 % 1 == 0 else math.floor(length * factor)
    if size < 1:
        raise ArgumentError(f"scale_factor must leave an element of {length}; got {factor}")
    if int(factor) in ignored and rounds_to_a_multiple(length, size, factor):
        return size, None
    return size, float(factor)


def rounds_to_a_multiple(length: int, size: int, factor: float) -> bool:
    """Whether the fraction of `factor` added no output to an axis of several elements."""
    # The first test spares torch.export a condition on the length.
    return 0 < factor % 1 < 0.5 and size == int(factor) * length


def follows_sizes(x: Tensor, sizes: Shape, scales: Scales) -> bool:
    """Whether the sizes alone say where the samples lie."""
    axes = zip(tuple(x.shape)[2:], sizes, scales, strict=True)
    return all(scale is None or length * scale == size for length, size, scale in axes)


@composite
def _resize_nearest(x: Tensor, *, sizes: Shape, scales: Scales, centred: bool) -> Tensor:
    for dim in _shrinking_first(x, sizes):
        length, size, scale = x.shape[dim], sizes[dim - 2], scales[dim - 2]
        step = length / size if scale is None else 1 / scale
        # In float32, as PyTorch, so that ties fall the same way.
        places = (np.arange(size) + 0.5 * centred).astype(np.float32) * np.float32(step)
        x = take_table(x, np.minimum(places.astype(np.int64), length - 1), dim)
    return x


def _shrinking_first(x: Tensor, sizes: Shape) -> list[int]:
    """An order of the axes in which no step is larger than both the input and the result."""
    return sorted(range(len(x.shape) - 1, 1, -1), key=lambda dim: sizes[dim - 2] / x.shape[dim])


@composite
def _resize_short(x: Tensor, **placing: Any) -> Tensor:
    """`resize_long` for the calls on which positions that are found in float32 are close enough."""
    return _resize_long.decompose((x,), {**placing, "rounding": "nothing"})


@composite
def _resize_long(
    x: Tensor,
    *,
    kind: Filter,
    sizes: Shape,
    scales: Scales,
    aligned: bool,
    antialias: bool,
    rounding: Rounding,
) -> Tensor:
    for dim in _shrinking_first(x, sizes):
        length, size = x.shape[dim], sizes[dim - 2]
        step = _step(length, size, scales[dim - 2], aligned)
        if size == length and (step == 1 or length == 1):
            continue
        step = step if rounding == "nothing" else float(np.float32(step))
        outputs = np.arange(size)
        centres = outputs * step + 0.5 if aligned and not antialias else (outputs + 0.5) * step
        if rounding == "positions":
            origin = 0 if antialias else 0.5
            centres = (centres - origin).astype(np.float32).astype(np.float64) + origin
        x = _filtered(x, dim, centres, kind, antialias, max(step, 1) if antialias else 1)
    return x


def _filtered(
    x: Tensor, dim: int, centres: Array, kind: Filter, antialias: bool, stretch: float
) -> Tensor:
    """Weighted means around `centres`. Element `i` of the axis lies at `i + 0.5`."""
    # An element on the very rim is kept, since in a native kernel rounding can give it weight.
    reach, end = RADIUS[kind] * stretch + 1e-9, x.shape[dim] - 1
    first = np.ceil(centres - 0.5 - reach).astype(np.int64)
    last = np.floor(centres - 0.5 + reach).astype(np.int64)
    # The plain cubic repeats the ends of the axis. The others leave out what lies beyond them.
    if antialias or kind != "cubic":
        first, last = np.maximum(first, 0), np.minimum(last, end)
    table = first + np.arange((last - first).max() + 1)[:, None]
    used = table <= last
    # Counting from a nearby origin keeps the digits of a distance on a long axis.
    origin = np.maximum(first, 0) // 64 * 64
    distances = ops.sub(constant(table + 0.5 - origin, x), constant(centres - origin, x))
    weights = weights_at(ops.div(ops.abs(distances), stretch), kind, antialias)
    weights = ops.mul(weights, constant(used, x))
    weights = ops.div(weights, ops.sum(weights, 0))
    weights = ops.reshape(weights, (*table.shape, *[1] * (len(x.shape) - dim - 1)))
    return ops.sum(ops.mul(take_or_zero(x, table.clip(0, end), used, dim), weights), dim)
