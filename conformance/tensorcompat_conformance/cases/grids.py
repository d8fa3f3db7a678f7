"""Calls that read an image at given positions."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.backend import Array, Shape
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.generate.catalog import Generator, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call
from tensorcompat_conformance.generate.values import finite


def positions(d: Draw, shape: Shape, low: float, high: float) -> Array:
    """Half of the time on pixels, ties and edges, as eighths, on which all arithmetic is exact."""
    if d.flag():
        return d.rng.uniform(low, high, shape)
    d.labels.add("on a bound")
    parts = d.choice(1, 2, 8)
    return np.round(d.rng.uniform(low, high, shape) * parts) / parts


@cases("grid_sample sample_pixels", FLOATS)
def sampling(d: Draw) -> Arguments:
    mode = d.choice("bilinear", "nearest", "bicubic", "bilinear")
    spatial = 2 if mode == "bicubic" else d.choice(2, 2, 3)
    padding = d.choice("zeros", "border", "reflection")
    options = {"padding_mode": padding, **d.options(align_corners=d.flag())}
    batch, longest = min(d.size(), 2), 6 if spatial == 2 else 3
    if d.one_in(16):
        both = d.given(positions(d, (batch, *[2] * spatial, spatial), -1.5, 1.5))
        return call(both, both, mode, **options)
    shape = (batch, d.or_long(d.integer(1, 2)), *(d.integer(1, longest) for _ in range(spatial)))
    # PyTorch's kernels differ on whether a weight of 0 times a non-finite value makes NaN.
    x = d.tensor(shape, transform=None if mode == "nearest" else finite)
    points = (batch, d.size(most=3), *(d.integer(1, 3) for _ in range(spatial - 1)), spatial)
    reach = d.choice(1, 1.3, 1.3, 6)
    centre, half = (0, 1) if d.op == "grid_sample" else (longest / 3, longest / 2)
    grid = positions(d, points, centre - half * reach, centre + half * reach)
    # So far out, the rounding of a position is longer than the period of its reflections.
    if grid.size and padding != "reflection" and d.one_in(8):
        grid.flat[0] = 2.0**12 if d.half == "float16" else d.choice(2.0**40, -(2.0**40), 2.0**100)
    return call(x, d.given(grid), mode, **options)


def _sampled(shape: Shape = (1, 1, 2, 2), grid: Shape = (1, 1, 1, 2), **options: Any) -> Generator:
    return lambda d: call(d.tensor(shape), d.tensor(grid), **options)


invalid(
    "grid_sample sample_pixels",
    _sampled((1, 1, 2), (1, 1, 1)),
    _sampled((1, 1, 0, 2)),
    _sampled((1, 0, 2, 2)),
    _sampled(grid=(2, 1, 1, 2)),
    _sampled(grid=(1, 1, 1, 3)),
    _sampled(grid=(1, 1, 2)),
    _sampled((1, 1, 2, 2, 2), (1, 1, 1, 1, 3), mode="bicubic"),
    _sampled(mode="linear"),
    _sampled(padding_mode="reflect"),
    _sampled(align_corners=1),
    lambda d: call(d.tensor((1, 1, 2, 2)), None),
    lambda d: call(d.tensor((1, 1, 2, 2)), d.given(np.zeros((1, 1, 1, 2)), "int64")),
)


@cases("affine_grid", FLOATS)
def affine_grid(d: Draw) -> Arguments:
    spatial, batch = d.choice(2, 2, 3), d.size(most=3)
    sizes = [d.integer(1, 5 if spatial == 2 else 3) for _ in range(spatial)]
    theta = d.tensor((batch, spatial, spatial + 1))
    size = d.choice(tuple, list)([batch, d.integer(1, 3), *sizes])
    return call(theta, size, **d.options(align_corners=d.flag()))


def _moved(size: Any, theta: Shape = (1, 2, 3), **options: Any) -> Generator:
    return lambda d: call(d.tensor(theta), size, **options)


invalid(
    "affine_grid",
    _moved((1, 1, 2)),
    _moved((2, 1, 2, 2)),
    _moved((1, 1, 0, 2)),
    _moved((1, 1, -1, 2)),
    _moved((1, 1, 2.5, 2)),
    _moved((1, 1, 2, 2, 2)),
    _moved((1, 1, 2**30, 2**30)),
    _moved((1, 1, 2, 2), (2, 3)),
    _moved((1, 1, 2, 2), align_corners="yes"),
    lambda d: call(d.given(np.ones((1, 2, 3)), "int64"), (1, 1, 2, 2)),
)


@cases("interpolate_at", FLOATS)
def interpolate_at(d: Draw) -> Arguments:
    if d.one_in(16):
        both = d.given(positions(d, (d.size(1),), -1, 4))
        return call(both, 0, both)
    shape = list(d.shape(1, 3))
    dim = d.axis(len(shape))
    shape[dim] = d.size(1)
    x = d.tensor(shape, transform=finite)
    places = positions(d, (d.size(),), -1, shape[dim])
    if places.size and d.one_in(5):
        places[0] = d.choice(np.nan, np.inf, -np.inf, 2.0**100)
    return call(x, dim, d.given(places))


invalid(
    "interpolate_at",
    lambda d: call(d.tensor(()), 0, d.tensor((1,))),
    lambda d: call(d.tensor((0, 2)), 0, d.tensor((1,))),
    lambda d: call(d.tensor((2,)), 1, d.tensor((1,))),
    lambda d: call(d.tensor((2,)), 0, d.tensor((1, 1))),
    lambda d: call(d.tensor((2,)), 0, 0.5),
    lambda d: call(d.tensor((2,)), 0, d.given([1], "int64")),
)
