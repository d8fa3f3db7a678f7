"""Reading an image at given positions."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.filters import cubic_weights
from tensorcompat.ops.movement import resized, take
from tensorcompat.ops.operands import cast, dtype_of

__all__ = ["affine_grid", "grid_sample", "interpolate_at", "sample_pixels"]

Sampling: TypeAlias = Literal["bilinear", "nearest", "bicubic"]
Outside: TypeAlias = Literal["zeros", "border", "reflection"]

_TAPS = {"bilinear": 2, "nearest": 1, "bicubic": 4}


def _reference_fold(place: float, length: int, padding: str, aligned: bool) -> float:
    if padding == "reflection":
        low, high = (0, length - 1) if aligned else (-0.5, length - 0.5)
        place = low + abs(math.remainder(place - low, 2 * (high - low) or 1))
    return place if padding == "zeros" else min(max(place, 0), length - 1)


def _reference_taps(
    place: float, length: int, mode: str, padding: str, aligned: bool, ties_to_even: bool
) -> list[tuple[int, float]]:
    if mode == "bicubic":
        t = place - math.floor(place)
        outer = -0.75 * t * (1 - t) ** 2, -0.75 * t**2 * (1 - t)
        inner = 1 - 2.25 * t**2 + 1.25 * t**3
        shares = outer[0], inner, 1 - inner - sum(outer), outer[1]
        taps = [
            (int(_reference_fold(at, length, padding, aligned)), share)
            for at, share in enumerate(shares, math.floor(place) - 1)
        ]
    else:
        place = _reference_fold(place, length, padding, aligned)
        low, away = math.floor(place), int(place + math.copysign(0.5, place))
        taps = [(low, 1 - (place - low)), (low + 1, place - low)]
        taps = [(round(place) if ties_to_even else away, 1)] if mode == "nearest" else taps
    return [(at, share) for at, share in taps if 0 <= at < length]


def _sampling_reference(
    in_pixels: bool,
    x: Array,
    grid: Array,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Array:
    lengths, aligned, places = np.array(x.shape[2:]), bool(align_corners), grid[..., ::-1]
    if not in_pixels:
        places = (lengths - 1) / 2 + places * (lengths - aligned) / 2
    out = np.zeros((*grid.shape[:-1], x.shape[1]))
    for point in np.ndindex(*grid.shape[:-1]):
        axes = [
            _reference_taps(place, length, mode, padding_mode, aligned, not in_pixels)
            for place, length in zip(places[point].tolist(), x.shape[2:], strict=True)
        ]
        for corner in itertools.product(*axes):
            pixel, shares = zip(*corner, strict=True)
            out[point] += x[point[0]].T[pixel[::-1]] * math.prod(shares)
    return np.moveaxis(out, -1, 1)


def _sampling_type(x: TensorType, grid: TensorType, **_: Any) -> TensorType:
    return x.with_shape((*x.shape[:2], *grid.shape[1:-1]))


@op(functools.partial(_sampling_reference, False), result=_sampling_type, aliases="none")
def grid_sample(
    x: Tensor,
    /,
    grid: Tensor,
    mode: Sampling = "bilinear",
    padding_mode: Outside = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Reads `x` of shape (batch, channels, [depth,] height, width) at the points of `grid`.

    `grid` is (batch, [depth,] height, width, axes). A point is (x, y[, z]), each from -1 to 1
    across the image: from edge to edge, or with `align_corners` between the outer pixels' centres.
    "nearest" rounds a tie to the even pixel, and "bicubic" takes no depth. PyTorch's own kernels,
    and so the backends, differ on what a point that is not finite reads.

    >>> tc.grid_sample(tc.asarray([[[[0.0, 4.0]]]]), tc.asarray([[[[0.25, 0.0]]]]))
    array([[[[3.]]]], dtype=float32)
    """
    return _grid_sample(x, grid, **_checked_sampling(x, grid, mode, padding_mode, align_corners))


@op(functools.partial(_sampling_reference, True), result=_sampling_type, aliases="none")
def sample_pixels(
    x: Tensor,
    /,
    grid: Tensor,
    mode: Sampling = "bilinear",
    padding_mode: Outside = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """`grid_sample` with points that count pixels, so that a whole number reads one exactly.

    "nearest" rounds a tie away from zero. `align_corners` only says where "reflection" mirrors.

    >>> tc.sample_pixels(tc.asarray([[[[0.0, 4.0]]]]), tc.asarray([[[[0.25, 0.0]]]]))
    array([[[[1.]]]], dtype=float32)
    """
    options = _checked_sampling(x, grid, mode, padding_mode, align_corners)
    return _sample_pixels(x, grid, **options)


def _checked_sampling(
    x: Tensor, grid: Tensor, mode: str, padding: str, aligned: bool | None
) -> dict[str, Any]:
    checks.tensor(grid, "grid")
    checks.floats(input=x, grid=grid)
    shape, points = tuple(x.shape), tuple(grid.shape)
    if len(shape) not in (4, 5) or any(size == 0 for size in shape[1:]):
        raise ArgumentError(
            f"input must have 4 or 5 axes, none empty but the batch; got shape {shape}"
        )
    spatial = len(shape) - 2
    if len(points) != len(shape) or points[0] != shape[0] or points[-1] != spatial:
        raise ArgumentError(
            f"grid must have {len(shape)} axes, the first of size {shape[0]} and the last of size "
            f"{spatial}, for an input of shape {shape}; got shape {points}"
        )
    mode = checks.choice(mode, "mode", tuple(_TAPS))
    if mode == "bicubic" and spatial != 2:
        raise ArgumentError(f"input must have 4 axes for mode 'bicubic'; got shape {shape}")
    checks.allocatable((*shape[:2], *points[1:-1]), x)
    return {
        "mode": mode,
        "padding": checks.choice(padding, "padding_mode", ("zeros", "border", "reflection")),
        "aligned": aligned is not None and checks.flag(aligned, "align_corners"),
    }


def widened(positions: Tensor) -> Tensor:
    """Half precision cannot tell the pixels of an ordinary image apart."""
    return positions if dtype_of(positions) == "float64" else cast(positions, "float32")


def _coordinates(grid: Tensor) -> list[Tensor]:
    """As (batch, points), for each axis of the image in its own order."""
    batch, *sizes, spatial = grid.shape
    points = ops.reshape(widened(grid), (batch, math.prod(sizes), spatial))
    return [ops.getitem(points, (..., axis)) for axis in reversed(range(spatial))]


@composite
def _grid_sample(x: Tensor, grid: Tensor, *, mode: str, padding: str, aligned: bool) -> Tensor:
    places = []
    for unit, length in zip(_coordinates(grid), tuple(x.shape)[2:], strict=True):
        doubled = ops.mul(ops.add(unit, 1), length - 1 if aligned else length)
        places.append(ops.mul(doubled if aligned else ops.sub(doubled, 1), 0.5))
    found = read_at(x, places, mode, padding, aligned, ties_to_even=True)
    return ops.reshape(found, (*x.shape[:2], *grid.shape[1:-1]))


@composite
def _sample_pixels(x: Tensor, grid: Tensor, *, mode: str, padding: str, aligned: bool) -> Tensor:
    found = read_at(x, _coordinates(grid), mode, padding, aligned)
    return ops.reshape(found, (*x.shape[:2], *grid.shape[1:-1]))


class _Axis(NamedTuple):
    length: int
    padding: str
    aligned: bool

    def taps(self, place: Tensor, mode: str, ties_to_even: bool) -> tuple[Tensor, Tensor]:
        """The pixels that each place reads, and their weights, along a new first axis."""
        place = place if mode == "bicubic" else self._folded(place)
        low = ops.floor(place)
        past = ops.sub(place, low)
        if mode == "nearest":
            rises = ops.where(ops.gt(place, 0), ops.ge(past, 0.5), ops.gt(past, 0.5))
            nearest = ops.round(place) if ties_to_even else ops.add(low, rises)
            return ops.unsqueeze(nearest, 0), ops.unsqueeze(ops.ones_like(place), 0)
        if mode == "bilinear":
            return ops.stack([low, ops.add(low, 1)]), ops.stack([ops.sub(1, past), past])
        pixels = ops.stack([ops.add(low, step) for step in range(-1, 3)])
        return self._folded(pixels), ops.stack(cubic_weights(past))

    def padded_index(self, pixels: Tensor) -> Tensor:
        """In the axis with a zero before it, which stands for all that lies outside."""
        inside = ops.logical_and(ops.ge(pixels, 0), ops.lt(pixels, self.length))
        return cast(ops.where(inside, ops.add(pixels, 1), 0), "int64")

    def _folded(self, place: Tensor) -> Tensor:
        if self.padding == "zeros":
            return place
        last = self.length - 1
        if self.padding == "reflection":
            margin, span = (0.0, last) if self.aligned else (0.5, self.length)
            period = _at_least_one(2 * span, place)
            offset = ops.remainder(ops.abs(ops.add(place, margin)), period)
            offset = ops.where(ops.lt(offset, span), offset, ops.sub(period, offset))
            place = ops.sub(offset, margin)
        # Unlike `clamp`, PyTorch's sampling passes no gradient on a bound.
        place = ops.where(ops.gt(place, 0), place, 0)
        return ops.where(ops.lt(place, last), place, last)


def _at_least_one(size: int, like: Tensor) -> Tensor:
    """As a tensor, since to compare a size that varies would limit it."""
    return ops.clamp(ops.full((), size, dtype=dtype_of(like), like=like), 1)


def read_at(
    x: Tensor,
    places: Sequence[Tensor],
    mode: str = "bilinear",
    padding: str = "zeros",
    aligned: bool = False,
    *,
    ties_to_even: bool = False,
) -> Tensor:
    """As (batch, channels, points). `places` has a (batch, points) in pixels for each axis."""
    spatial = len(places)
    checks.allocatable((_TAPS[mode] ** spatial, *places[0].shape, x.shape[1]), x)
    indices, weights = [ops.unsqueeze(ops.arange(x.shape[0], like=x), 1)], []
    for at, place in enumerate(places):
        axis = _Axis(x.shape[at + 2], padding, aligned)
        pixels, shares = axis.taps(place, mode, ties_to_even)
        # The taps of each axis of the image get an axis of their own.
        for _ in range(spatial - at - 1):
            pixels, shares = ops.unsqueeze(pixels, 1), ops.unsqueeze(shares, 1)
        indices.append(axis.padded_index(pixels))
        weights.append(shares)
    rows = ops.permute(ops.pad(x, (1, 0) * spatial), (0, *range(2, spatial + 2), 1))
    weight = ops.unsqueeze(functools.reduce(ops.mul, weights), -1)
    found = ops.sum(ops.mul(ops.getitem(rows, tuple(indices)), weight), tuple(range(spatial)))
    return cast(ops.transpose(found, 1, 2), dtype_of(x))


def _affine_grid_reference(theta: Array, size: Any, align_corners: bool | None = None) -> Array:
    ends = [1 - 1 / n if n == 1 or not align_corners else 1 for n in size[2:]]
    lines = [np.linspace(-end, end, n) for end, n in zip(ends, size[2:], strict=True)]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(size[2:])], -1)
    return np.asarray(np.einsum("nij,...j->n...i", theta, points))


def _affine_grid_type(x: TensorType, size: Any, **_: Any) -> TensorType:
    return x.with_shape((x.shape[0], *size[2:], len(size) - 2))


@op(_affine_grid_reference, result=_affine_grid_type, aliases="none", sized_by=["size"])
def affine_grid(x: Tensor, /, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that moves each point of an image of `size` by a matrix of `x`.

    `x` is (batch, 2, 3) for a `size` of (batch, channels, height, width), and (batch, 3, 4) for one
    with a depth.

    >>> tc.affine_grid(tc.asarray([[[1.0, 0.0, 0.0], [0.0, 1.0, 0.25]]]), (1, 1, 1, 2))
    array([[[[-0.5 ,  0.25],
             [ 0.5 ,  0.25]]]], dtype=float32)
    """
    checks.floats(theta=x)
    size = checks.integers(size, "size", minimum=0)
    if len(size) not in (4, 5) or any(length == 0 for length in size[1:]):
        raise ArgumentError(f"size must have 4 or 5 entries, none 0 but the batch; got {size}")
    spatial = len(size) - 2
    checks.shape_of(x, "theta", (size[0], spatial, spatial + 1))
    checks.allocatable((size[0], *size[2:], spatial + 1), x)
    aligned = align_corners is not None and checks.flag(align_corners, "align_corners")
    return _affine_grid(x, sizes=size[2:], aligned=aligned)


@composite
def _affine_grid(theta: Tensor, *, sizes: Shape, aligned: bool) -> Tensor:
    wide = widened(theta)
    columns = [ops.ones(sizes, dtype=dtype_of(wide), like=theta)]
    for dim, length in enumerate(sizes):
        doubled = ops.mul(ops.arange(length, dtype=dtype_of(wide), like=theta), 2)
        extent = _at_least_one(length - 1, wide) if aligned else length
        line = ops.div(ops.sub(doubled, length - 1), extent)
        line = ops.reshape(line, (length, *[1] * (len(sizes) - dim - 1)))
        columns.insert(0, ops.broadcast_to(line, sizes))
    points = ops.reshape(ops.stack(columns, -1), (math.prod(sizes), len(columns)))
    moved = ops.matmul(points, ops.transpose(wide, 1, 2))
    return cast(ops.reshape(moved, (theta.shape[0], *sizes, len(sizes))), dtype_of(theta))


def _interpolate_at_reference(x: Array, dim: int, positions: Array) -> Array:
    rows = np.moveaxis(x, dim, -1)
    out = np.zeros((*rows.shape[:-1], len(positions)))
    for row in np.ndindex(*rows.shape[:-1]):
        out[row] = np.interp(positions, np.arange(rows.shape[-1]), rows[row])
    return np.moveaxis(np.where(np.isnan(positions), np.nan, out), -1, dim)


def _interpolate_at_type(x: TensorType, dim: int, positions: TensorType) -> TensorType:
    return x.resized(dim, positions.shape[0])


@op(_interpolate_at_reference, result=_interpolate_at_type, aliases="none")
def interpolate_at(x: Tensor, /, dim: int, positions: Tensor) -> Tensor:
    """`index_select` at fractional `positions`: linear between elements, and level past the ends.

    >>> tc.interpolate_at(tc.asarray([0.0, 4.0, 6.0]), 0, tc.asarray([0.25, 1.5, 7.0]))
    array([1., 5., 6.], dtype=float32)
    """
    checks.tensor(positions, "positions")
    checks.floats(input=x, positions=positions)
    shape = tuple(x.shape)
    dim = checks.axis(dim, len(shape))
    if not shape or shape[dim] == 0:
        raise ArgumentError(f"input must have an element along axis {dim}; got shape {shape}")
    if len(positions.shape) != 1:
        raise ArgumentError(f"positions must have 1 axis; got shape {tuple(positions.shape)}")
    checks.allocatable(resized(shape, dim, positions.shape[0]), x)
    return _interpolate_at(x, positions, dim=dim)


@composite
def _interpolate_at(x: Tensor, positions: Tensor, *, dim: int) -> Tensor:
    last = x.shape[dim] - 1
    places = ops.clamp(widened(positions), 0, last)
    whole = ops.floor(places)
    low = cast(ops.where(ops.isnan(whole), 0, whole), "int64")
    lower, upper = (take(x, ops.clamp(at, max=last), dim=dim) for at in (low, ops.add(low, 1)))
    column = (positions.shape[0], *[1] * (len(x.shape) - dim - 1))
    share = cast(ops.reshape(ops.sub(places, whole), column), dtype_of(x))
    return ops.add(ops.mul(lower, ops.sub(1, share)), ops.mul(upper, share))
