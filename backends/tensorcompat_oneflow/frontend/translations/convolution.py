"""Convolutions. The ops stop at two axes, so a volume's depth joins the batch and the channels."""

from __future__ import annotations

from typing import Any

from tensorcompat.porting.frontend import per_axis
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
    if x.ndim < 5:
        window = map(single, (stride, padding, dilation))
        return g.call(f"conv{x.ndim - 2}d", x, weight, bias, *window, groups)
    stride, padding, dilation = (per_axis(part, 3) for part in (stride, padding, dilation))
    padded = g.pad(x, (0, 0, 0, 0, padding[0], padding[0])) if padding[0] else x
    slabs = g.permute(
        g.unfold(padded, 2, weight.shape[2], stride[0], dilation[0]), (0, 2, 1, 5, 3, 4)
    )
    planes = g.flatten(g.flatten(slabs, 2, 3), 0, 1)
    y = g.conv2d(
        planes, g.flatten(weight, 1, 2), bias, stride[1:], padding[1:], dilation[1:], groups
    )
    return g.transpose(g.reshape(y, (x.shape[0], -1, *g.sizes(y, (1, 2, 3)))), 1, 2)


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
    if x.ndim < 5:
        window = map(single, (stride, padding, output_padding, groups, dilation))
        return g.call(f"conv_transpose{x.ndim - 2}d", x, weight, bias, *window)
    stride, padding, extra, dilation = (
        per_axis(part, 3) for part in (stride, padding, output_padding, dilation)
    )
    planes, kernels = g.flatten(g.transpose(x, 1, 2), 0, 1), g.flatten(weight, 1, 2)
    y = g.conv_transpose2d(
        planes, kernels, None, stride[1:], padding[1:], extra[1:], groups, dilation[1:]
    )
    channels, plane = weight.shape[1] * groups, g.sizes(y, (2, 3))
    slabs = g.reshape(y, (-1, x.shape[2], channels, weight.shape[2], *plane))
    y = g.overlap_add(g.permute(slabs, (0, 2, 1, 4, 5, 3)), 2, stride[0], dilation[0])
    y = g.pad(g.pad(y, (0, 0, 0, 0, 0, extra[0])), (0, 0, 0, 0, -padding[0], -padding[0]))
    return y if bias is None else y + g.reshape(bias, (-1, 1, 1, 1))


for _axes in (1, 2, 3):
    TABLE[f"conv{_axes}d"], TABLE[f"deconv{_axes}d"] = _convolution, _transposed
