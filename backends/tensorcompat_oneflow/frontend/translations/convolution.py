"""Convolutions."""

from __future__ import annotations

from tensorcompat.porting.frontend import PerAxis, Value
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.translations.table import TABLE, channels_first, single


def _convolution(
    g: Writer,
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    channel_pos: str = "channels_first",
) -> Value:
    channels_first(channel_pos)
    window = map(single, (stride, padding, dilation))
    return g.call(f"conv{x.ndim - 2}d", x, weight, bias, *window, groups)


def _transposed(
    g: Writer,
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    data_format: str = "channels_first",
) -> Value:
    channels_first(data_format)
    window = map(single, (stride, padding, output_padding, groups, dilation))
    return g.call(f"conv_transpose{x.ndim - 2}d", x, weight, bias, *window)


for _axes in (1, 2, 3):
    TABLE[f"conv{_axes}d"], TABLE[f"deconv{_axes}d"] = _convolution, _transposed
