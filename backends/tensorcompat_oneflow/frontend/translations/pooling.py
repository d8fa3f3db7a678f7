"""Pooling and unpooling."""

from __future__ import annotations

from typing import Any

from tensorcompat.porting.frontend import Lengths, PerAxis, UntranslatableError, Value, per_axis
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.tensors import unpooled_shape
from tensorcompat_oneflow.frontend.translations.table import TABLE, channels_first


def _window(x: Operand, kernel: PerAxis, stride: PerAxis | None, *rest: PerAxis) -> list[Lengths]:
    return [per_axis(part, x.ndim - 2) for part in (kernel, stride or kernel, *rest)]


def _maxima(g: Writer, op: str, x: Operand, *options: Any) -> tuple[Value, Value]:
    """OneFlow always gives the indices too. Their nodes are pruned unless they are used."""
    return g.call(op, x, *options), g.item(g.call(op, x, *options, True), 1)


def _max_pool(
    g: Writer,
    x: Operand,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    return_indices: bool = True,
    ceil_mode: bool = False,
    data_format: str = "channels_first",
) -> tuple[Value, Value]:
    channels_first(data_format)
    window = _window(x, kernel_size, stride, padding, dilation)
    return _maxima(g, f"max_pool{x.ndim - 2}d", x, *window, ceil_mode)


def _avg_pool(
    g: Writer,
    x: Operand,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
    data_format: str = "channels_first",
) -> Value:
    channels_first(data_format)
    window, options = _window(x, kernel_size, stride, padding), (ceil_mode, count_include_pad)
    if x.ndim == 3:
        if divisor_override:
            raise UntranslatableError("it has no translation for divisor_override")
        return g.avg_pool1d(x, *window, *options)
    return g.call(f"avg_pool{x.ndim - 2}d", x, *window, *options, divisor_override or None)


def _adaptive_avg_pool(g: Writer, x: Operand, output_size: PerAxis) -> Value:
    return g.call(f"adaptive_avg_pool{x.ndim - 2}d", x, per_axis(output_size, x.ndim - 2))


def _adaptive_max_pool(g: Writer, x: Operand, output_size: PerAxis) -> tuple[Value, Value]:
    return _maxima(g, f"adaptive_max_pool{x.ndim - 2}d", x, per_axis(output_size, x.ndim - 2))


def _max_unpool(g: Writer, x: Operand, indices: Operand, *args: Any, **kwargs: Any) -> Value:
    sizes = unpooled_shape(x.shape, *args, **kwargs)[2:]
    return g.call(f"max_unpool{len(sizes)}d", x, indices, output_size=sizes, torch_gradient=True)


for _axes in (1, 2, 3):
    TABLE[f"max_pool{_axes}d"], TABLE[f"avg_pool{_axes}d"] = _max_pool, _avg_pool
    TABLE[f"adaptive_avg_pool{_axes}d"] = _adaptive_avg_pool
    TABLE[f"adaptive_max_pool{_axes}d"] = _adaptive_max_pool
    TABLE[f"max_unpool{_axes}d"] = _max_unpool
