"""Pooling. A volume is pooled in its planes first, and then in depth."""

from __future__ import annotations

import math
from typing import Any

from tensorcompat.porting.frontend import UntranslatableError, per_axis
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.tensors import unpooled_shape
from tensorcompat_oneflow.frontend.translations.table import TABLE, channels_first


def _window(x: Operand, kernel: Any, stride: Any, *rest: Any) -> list[tuple[int, ...]]:
    return [per_axis(part, x.ndim - 2) for part in (kernel, stride or kernel, *rest)]


def _as_columns(g: Writer, x: Operand, planes: Any) -> Any:
    """From (batch, channels * depth, h, w) to (batch, channels, depth, h * w)."""
    return g.reshape(planes, (-1, *x.shape[1:3], math.prod(g.sizes(planes, (2, 3)))))


def _as_volume(g: Writer, columns: Any, planes: Any) -> Any:
    return g.reshape(columns, (*g.sizes(columns, range(3)), *g.sizes(planes, (2, 3))))


def _max_pool(
    g: Writer,
    x: Operand,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    return_indices: bool = True,
    ceil_mode: bool = False,
    data_format: str = "channels_first",
) -> Any:
    """OneFlow always gives the indices too. Their nodes are pruned unless they are used."""
    channels_first(data_format)
    window = _window(x, kernel_size, stride, padding, dilation)

    def pooled(op: str, y: Any, window: Any) -> tuple[Any, Any]:
        with_indices = g.call(op, y, *window, ceil_mode, True)
        return g.call(op, y, *window, ceil_mode), g.item(with_indices, 1)

    if x.ndim < 5:
        return pooled(f"max_pool{x.ndim - 2}d", x, window)
    planes, places = pooled("max_pool2d", g.flatten(x, 1, 2), [part[1:] for part in window])
    in_depth = [(part[0], neutral) for part, neutral in zip(window, (1, 1, 0, 1), strict=True)]
    y, chosen = pooled("max_pool2d", _as_columns(g, x, planes), in_depth)
    depth = g.floor_divide(chosen, g.size(chosen, 3))
    indices = depth * math.prod(x.shape[3:]) + g.gather(_as_columns(g, x, places), 2, depth)
    return _as_volume(g, y, planes), _as_volume(g, indices, planes)


def _avg_pool(
    g: Writer,
    x: Operand,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
    data_format: str = "channels_first",
) -> Any:
    channels_first(data_format)
    window, options = _window(x, kernel_size, stride, padding), (ceil_mode, count_include_pad)
    if x.ndim == 3:
        if divisor_override:
            raise UntranslatableError("it has no translation for divisor_override")
        return g.avg_pool1d(x, *window, *options)
    if x.ndim == 4:
        return g.avg_pool2d(x, *window, *options, divisor_override or None)
    in_plane = [part[1:] for part in window]
    planes = g.avg_pool2d(g.flatten(x, 1, 2), *in_plane, *options, divisor_override or None)
    in_depth = [(part[0], neutral) for part, neutral in zip(window, (1, 1, 0), strict=True)]
    divisor = 1 if divisor_override else None
    columns = g.avg_pool2d(_as_columns(g, x, planes), *in_depth, *options, divisor)
    return _as_volume(g, columns, planes)


def _adaptive_avg_pool(g: Writer, x: Operand, output_size: Any) -> Any:
    sizes = per_axis(output_size, x.ndim - 2)
    if x.ndim < 5:
        return g.call(f"adaptive_avg_pool{x.ndim - 2}d", x, sizes)
    planes = g.adaptive_avg_pool2d(g.flatten(x, 1, 2), sizes[1:])
    columns = g.adaptive_avg_pool2d(_as_columns(g, x, planes), (sizes[0], math.prod(sizes[1:])))
    return _as_volume(g, columns, planes)


def _adaptive_max_pool(g: Writer, x: Operand, output_size: Any) -> Any:
    """An axis at a time, from the last, so that the first of equal values wins, as in OneFlow."""
    y: Any = x
    places = g.reshape(g.arange(math.prod(x.shape[2:])), x.shape[2:])
    places = g.broadcast_to(places, x.shape)
    for dim in reversed(range(2, x.ndim)):
        size, count, chosen = g.size(x, dim), per_axis(output_size, x.ndim - 2)[dim - 2], []
        for at in range(count):
            start, stop = at * size // count, ((at + 1) * size + count - 1) // count
            window = g.part(y, dim, slice(start, stop))
            chosen.append(g.argmax(window, dim, True) + start)
        index = g.cat(chosen, dim)
        y, places = g.gather(y, dim, index), g.gather(places, dim, index)
    return y, places


def _max_unpool(g: Writer, x: Operand, indices: Operand, *args: Any, **kwargs: Any) -> Any:
    batch, channels, *sizes = unpooled_shape(x.shape, *args, **kwargs)
    blank = g.zeros((batch, channels, math.prod(sizes)), dtype=x.dtype)
    places, values = g.flatten(indices, 2), g.flatten(x, 2)
    filled = g.scattered(blank, 2, places, values, 3, is_float=x.is_float)
    return g.reshape(filled, (batch, channels, *sizes))


for _axes in (1, 2, 3):
    TABLE[f"max_pool{_axes}d"], TABLE[f"avg_pool{_axes}d"] = _max_pool, _avg_pool
    TABLE[f"adaptive_avg_pool{_axes}d"] = _adaptive_avg_pool
    TABLE[f"adaptive_max_pool{_axes}d"] = _adaptive_max_pool
    TABLE[f"max_unpool{_axes}d"] = _max_unpool
