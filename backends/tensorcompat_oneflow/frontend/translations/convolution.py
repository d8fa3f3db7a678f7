"""Convolutions."""

from __future__ import annotations

from typing import Any

from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.translations.table import TABLE, channels_first, single


def _convolution(
    g: Writer,
    x: Operand,
    weight: Operand,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    channel_pos: str = "channels_first",
) -> Any:
    channels_first(channel_pos)
    window = map(single, (stride, padding, dilation))
    return g.call(f"conv{x.ndim - 2}d", x, weight, bias, *window, groups)


def _transposed(
    g: Writer,
    x: Operand,
    weight: Operand,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
    data_format: str = "channels_first",
) -> Any:
    channels_first(data_format)
    window = map(single, (stride, padding, output_padding, groups, dilation))
    return g.call(f"conv_transpose{x.ndim - 2}d", x, weight, bias, *window)


for _axes in (1, 2, 3):
    TABLE[f"conv{_axes}d"], TABLE[f"deconv{_axes}d"] = _convolution, _transposed
