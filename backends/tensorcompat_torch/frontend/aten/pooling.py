"""Pooling over one to three axes, and unpooling."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tensorcompat.porting.frontend import key_along, per_axis
from tensorcompat_torch.frontend.aten.formulas import is_exactly, same_arguments
from tensorcompat_torch.frontend.aten.scatters import scattered
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

same_arguments("adaptive_avg_pool1d")
same_arguments("adaptive_avg_pool2d", "adaptive_avg_pool2d", "_adaptive_avg_pool2d")

Geometry = list[tuple[Any, ...]]


def _geometry(spatial: int, kernel: Any, stride: Any, *others: Any) -> Geometry:
    """The kernel, stride, padding and perhaps dilation, with a number for each axis."""
    return [per_axis(values, spatial) for values in (kernel, stride or kernel, *others)]


def _in_two_stages(geometry: Geometry) -> tuple[Geometry, Geometry]:
    """A 3-d window as one over each plane, and then one down the depth of the flattened planes."""
    across = [values[1:] for values in geometry]
    neutral = (1, 1, 0, 1)
    return across, [(values[0], other) for values, other in zip(geometry, neutral, strict=False)]


def _by_planes(g: Writer, x: Operand, across: Callable[..., Any], down: Callable[..., Any]) -> Any:
    return g.reshape(down(g.flatten(across(g.flatten(x, 0, -4)), -2)), g.result.shape)


def _max_pool(g: Writer, x: Value, geometry: Geometry, ceil_mode: bool) -> list[Any]:
    """Two nodes, so that the indices are not computed unless they are used."""
    op = f"max_pool{len(geometry[0])}d"
    indices = g.item(g.call(op, g.stop_gradient(x), *geometry, ceil_mode, True), 1)
    return [g.call(op, x, *geometry, ceil_mode), indices]


def _as_asked(g: Writer, results: list[Any]) -> Any:
    return results if len(g.results) == 2 else results[0]


@translates("max_pool1d", "max_pool1d_with_indices")
def _max_pool1d(g: Writer, x: Operand, *window: Any) -> Any:
    return _as_asked(g, _max_pool(g, x, _geometry(1, *window[:4]), window[4]))


@translates("max_pool2d", "max_pool2d_with_indices")
def _max_pool2d(g: Writer, x: Operand, *window: Any) -> Any:
    return _as_asked(g, _max_pool(g, x, _geometry(2, *window[:4]), window[4]))


@translates("max_pool3d", "max_pool3d_with_indices")
def _max_pool3d(g: Writer, x: Operand, *window: Any) -> Any:
    across, down = _in_two_stages(_geometry(3, *window[:4]))
    planes, in_plane = _max_pool(g, g.flatten(x, 0, -4), across, window[4])
    values, winners = _max_pool(g, g.flatten(planes, -2), down, window[4])
    winners = g.flatten(winners, 1)
    depths = g.floor_divide(winners, math.prod(g.result.shape[-2:]))
    indices = depths * math.prod(x.shape[-2:]) + g.gather(g.flatten(in_plane, 1), 1, winners)
    return _as_asked(g, [g.reshape(result, g.result.shape) for result in (values, indices)])


@translates("avg_pool1d")
def _avg_pool1d(g: Writer, x: Operand, *window: Any) -> Any:
    return g.avg_pool1d(x, *_geometry(1, *window[:3]), *window[3:])


@translates("avg_pool2d")
def _avg_pool2d(g: Writer, x: Operand, *window: Any) -> Any:
    return g.avg_pool2d(x, *_geometry(2, *window[:3]), *window[3:])


@translates("avg_pool3d")
def _avg_pool3d(g: Writer, x: Operand, *window: Any) -> Any:
    across, down = _in_two_stages(_geometry(3, *window[:3]))
    *flags, divisor = window[3:]
    return _by_planes(
        g,
        x,
        lambda planes: g.avg_pool2d(planes, *across, *flags, divisor),
        lambda rows: g.avg_pool2d(rows, *down, *flags, None if divisor is None else 1),
    )


@translates("adaptive_avg_pool3d", "_adaptive_avg_pool3d")
def _adaptive_avg_pool3d(g: Writer, x: Operand, asked: Any) -> Any:
    depth, *plane = g.result.shape[-3:]
    return _by_planes(
        g,
        x,
        lambda planes: g.adaptive_avg_pool2d(planes, plane),
        lambda rows: g.adaptive_avg_pool2d(rows, (depth, None)),
    )


def _even_kernel(length: Any, count: Any) -> Any:
    """The size of windows that divide `length` evenly, if they are known to."""
    if is_exactly(count, 1):
        return length
    is_known = isinstance(length, int) and isinstance(count, int) and count and not length % count
    return length // count if is_known else None


def _adaptive_windows(g: Writer, length: Any, count: Any) -> Any:
    """A row of positions for each window. A short one repeats its last."""
    edges = g.unsqueeze(g.arange(count), 1) * length
    first, last = g.floor_divide(edges, count), g.floor_divide(edges + (length - 1), count)
    return g.minimum(first + g.arange((length + count - 1) // count + 1), last)


def _adaptive_max(g: Writer, x: Operand, spatial: int) -> list[Any]:
    lengths, counts = x.shape[-spatial:], g.result.shape[-spatial:]
    kernel = list(map(_even_kernel, lengths, counts))
    if all(size is not None for size in kernel):
        pool = (_max_pool1d, _max_pool2d, _max_pool3d)[spatial - 1]
        return list(pool(g, x, kernel, kernel, 0, 1, False))
    found = [x, g.broadcast_to(g.reshape(g.arange(math.prod(lengths)), lengths), x.shape)]
    # The last axis goes first, so that ties are decided in row-major order.
    for dim in reversed(range(x.ndim - spatial, x.ndim)):
        key = key_along(dim, _adaptive_windows(g, x.shape[dim], g.result.shape[dim]))
        windows = [g.getitem(each, key) for each in found]
        best = g.argmax(windows[0], dim + 1, True)
        found = [g.squeeze(g.gather(each, dim + 1, best), dim + 1) for each in windows]
    return found


@translates("adaptive_max_pool1d")
def _adaptive_max_pool1d(g: Writer, x: Operand, asked: Any) -> Any:
    return _adaptive_max(g, x, 1)


@translates("adaptive_max_pool2d")
def _adaptive_max_pool2d(g: Writer, x: Operand, asked: Any) -> Any:
    return _adaptive_max(g, x, 2)


@translates("adaptive_max_pool3d")
def _adaptive_max_pool3d(g: Writer, x: Operand, asked: Any) -> Any:
    return _adaptive_max(g, x, 3)


@translates("max_unpool2d", "max_unpool3d")
def _max_unpool(g: Writer, x: Operand, indices: Operand, sizes: Sequence[Any], *_: Any) -> Any:
    leading = x.ndim - len(sizes)
    empty = g.zeros((*x.shape[:leading], math.prod(sizes)), dtype=x.dtype)
    places, values = g.flatten(indices, leading), g.flatten(x, leading)
    return g.reshape(scattered(g, empty, leading, places, values, leading + 1), g.result.shape)
