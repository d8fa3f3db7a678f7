"""Calls of interpolation and region pooling."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases.convolution import per_axis
from tensorcompat_conformance.generate.catalog import Generator, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call
from tensorcompat_conformance.generate.values import finite

# With the axes that each takes, unless that is any number.
_MODES = {"nearest": 0, "linear": 1, "bilinear": 2, "trilinear": 3, "nearest-exact": 0}
_MODES |= {"bicubic": 2, "lanczos": 2, "area": 0}


@cases("interpolate", FLOATS)
def interpolate(d: Draw) -> Arguments:
    mode = d.choice(*_MODES, "bilinear", "bicubic", "nearest")
    spatial = _MODES[mode] or d.choice(1, 2, 2, 2, 3)
    lengths = [d.or_long(d.integer(1, 7 if spatial < 3 else 3)) for _ in range(spatial)]
    options: dict[str, Any] = {}
    if d.flag():
        options["size"] = per_axis(d, [d.integer(1, 9 if spatial < 3 else 4) for _ in lengths])
    else:
        factors: list[Any] = [d.choice(2, 2.0, 1, 3, 0.5, 1.5, 0.7, 1.3, 2.3) for _ in lengths]
        factors = factors[:1] * spatial if d.flag() else factors
        lengths = [n + (n * factor < 1) for n, factor in zip(lengths, factors, strict=True)]
        options["scale_factor"] = per_axis(d, factors)
        options |= d.options(recompute_scale_factor=d.flag())
    if mode == "lanczos":
        options |= {"antialias": True, **d.options(align_corners=False)}
    elif _MODES[mode]:
        options |= d.options(align_corners=d.flag())
    if mode in ("bilinear", "bicubic"):
        options |= d.options(antialias=d.flag())
    # PyTorch's kernels differ on whether a weight of 0 times a non-finite value makes NaN.
    shape = (min(d.size(), 2), d.integer(1, 2), *lengths)
    return call(d.tensor(shape, transform=finite if _MODES[mode] else None), mode=mode, **options)


def _resized(shape: tuple[int, ...] = (1, 2, 3), **options: Any) -> Generator:
    return lambda d: call(d.tensor(shape), **options)


invalid(
    "interpolate",
    _resized(),
    _resized(size=2, scale_factor=2),
    _resized(size=0),
    _resized(size=2.5),
    _resized(size=(2, 2)),
    _resized((1, 1, 2, 2), size=(2,)),
    _resized((1, 1, 2, 2), size=2**30),
    _resized((1, 1, 2, 2), scale_factor=1e9),
    _resized(size=2, recompute_scale_factor=True),
    _resized(scale_factor=0),
    _resized(scale_factor=0.1),
    _resized(scale_factor=float("nan")),
    _resized(scale_factor="2"),
    _resized(size=2, mode="cubic"),
    _resized(size=2, mode="bilinear"),
    _resized(size=2, align_corners=False),
    _resized(size=2, mode="linear", antialias=True),
    _resized(size=2, mode="trilinear"),
    _resized(size=2, mode="area", align_corners=False),
    _resized((1, 1, 2, 2), size=2, mode="area", antialias=True),
    _resized((1, 1, 2, 2), size=2, mode="lanczos"),
    _resized((1, 1, 2, 2), size=2, mode="lanczos", antialias=True, align_corners=True),
    _resized((2, 3), size=2),
    _resized((1, 2, 0), size=2),
    _resized((1, 0, 2), size=2),
    lambda d: call(d.given(np.ones((1, 1, 2)), "int64"), 3),
)


def _corners(d: Draw, count: int, bins: list[int], *, on_grid: bool) -> Array:
    """In pixels. Some boxes stick out of the image, have no area, or are upside down."""
    if on_grid:
        starts = d.rng.integers(-4, 10, (count, 2)) / 2
        sides = d.rng.choice([0, 0.5, 1, 1, 1.5, 2, 3, 4, -1], (count, 2)) * bins[::-1]
    else:
        starts = d.rng.uniform(-2.5, 4, (count, 2))
        sides = d.rng.uniform(-0.5, d.choice(6, 2, 14), (count, 2))
    return np.concatenate([starts, starts + sides], 1)


@cases("roi_align", FLOATS)
def roi_align(d: Draw) -> Arguments:
    # On the grid, samples fall exactly on pixels and on the limits of the image. The result jumps
    # at those limits, so there all arithmetic has to be exact, which takes powers of 2.
    on_grid = d.flag()
    bins = [d.choice(1, 2, 4 if on_grid else 3) for _ in range(2)]
    ratio = d.choice(-1, 2, 0, 1, -1, 4 if on_grid else 3)
    scale = d.choice(1.0, 0.5, 2 if on_grid else 0.3)
    batch, count = d.integer(1, 3), min(d.size(), 4)
    # torchvision's kernels differ on whether a weight of 0 times a non-finite value makes NaN.
    image = [d.or_long(d.integer(1, most)) for most in (2, 6, 6)]
    x = d.tensor((batch, *image), transform=finite)
    corners = _corners(d, count, bins, on_grid=on_grid) / scale
    if count and d.one_in(12):
        corners[0, d.integer(0, 3)] = d.choice(np.nan, np.inf, -np.inf)
    images = d.rng.integers(0, batch, count)
    boxes: Leaf | list[Leaf]
    if d.flag():
        boxes = [d.given(corners[images == i], differentiable=False) for i in range(batch)]
    else:
        boxes = d.given(np.column_stack([images, corners]), differentiable=False)
    return call(x, boxes, per_axis(d, bins), scale, ratio, d.flag())


def _pooled(
    boxes: Any = ((0, 0, 0, 2, 2),), shape: tuple[int, ...] = (2, 1, 3, 3), **options: Any
) -> Generator:
    def generator(d: Draw) -> Arguments:
        given = [d.given(own) for own in boxes] if isinstance(boxes, list) else d.given(boxes)
        return call(d.tensor(shape), given, **{"output_size": 2, **options})

    return generator


invalid(
    "roi_align",
    _pooled(((2, 0, 0, 2, 2),)),
    _pooled(((-1, 0, 0, 2, 2),)),
    _pooled(((np.nan, 0, 0, 2, 2),)),
    _pooled(((0, 0, 2, 2),)),
    _pooled((0, 0, 0, 2, 2)),
    _pooled([]),
    _pooled([((0, 0, 0, 2, 2),)]),
    _pooled([((0, 0, 2, 2),)] * 3),
    _pooled(shape=(1, 3, 3)),
    _pooled(shape=(0, 1, 3, 3)),
    _pooled(shape=(1, 1, 0, 3)),
    _pooled(output_size=0),
    _pooled(output_size=2**30),
    _pooled(spatial_scale=0.0),
    _pooled(sampling_ratio=1.5),
    _pooled(sampling_ratio=2**30),
    lambda d: call(d.tensor((1, 1, 3, 3)), d.given([[0, 0, 0, 2, 2]], "int64"), 2),
)
