"""Transposed and 3-d convolutions, and the windows of an image as columns."""

from __future__ import annotations

from typing import Any

from tensorcompat.porting.frontend import per_axis
from tensorcompat_torch.frontend.aten.formulas import is_exactly
from tensorcompat_torch.frontend.aten.table import Operand, Writer, translates


def _span(taps: Any, dilation: Any) -> Any:
    return dilation * (taps - 1) + 1


def _as_batch(g: Writer, x: Operand, spatial: int) -> Any:
    return x if x.ndim == spatial + 2 else g.unsqueeze(x, 0)


def _from_slices(g: Writer, slices: Any, bias: Operand | None = None) -> Any:
    """The result, from (batch, depth, channels, plane)."""
    out = g.reshape(g.transpose(slices, 1, 2), g.result.shape)
    return out if bias is None else out + g.along(bias, 0, 4)


@translates("conv3d")
def _conv3d(g: Writer, x: Operand, weight: Operand, bias: Operand | None, *options: Any) -> Any:
    """The slices under a window become channels of a 2-d convolution."""
    (stride, padding, dilation, groups), taps = options, weight.shape[2]
    stride, dilation = per_axis(stride, 3), per_axis(dilation, 3)
    if padding == "same":
        margin = _span(taps, dilation[0]) - 1
        ends = (margin // 2, margin - margin // 2)
    else:
        depth_padding, *padding = per_axis(0 if padding == "valid" else padding, 3)
        ends = (depth_padding, depth_padding)
    planes = g.pad(g.flatten(_as_batch(g, x, 3), -2), (0, 0, *ends))
    windows = g.permute(g.unfold(planes, 2, taps, stride[0], dilation[0]), (0, 2, 1, 4, 3))
    images = g.reshape(windows, (-1, x.shape[-4] * taps, *x.shape[-2:]))
    out = g.conv2d(images, g.flatten(weight, 1, 2), bias, stride[1:], padding, dilation[1:], groups)
    channels, depth, height, width = g.result.shape[-4:]
    return _from_slices(g, g.reshape(out, (-1, depth, channels, height * width)))


@translates("conv_transpose1d", "conv_transpose2d")
def _transposed(g: Writer, x: Operand, weight: Operand, bias: Operand | None, *options: Any) -> Any:
    spatial = weight.ndim - 2
    stride, padding, extra, groups, dilation = options
    before_groups = [per_axis(values, spatial) for values in (stride, padding, extra)]
    op = f"conv_transpose{spatial}d"
    return g.call(op, x, weight, bias, *before_groups, groups, per_axis(dilation, spatial))


@translates("conv_transpose3d")
def _transposed3d(
    g: Writer, x: Operand, weight: Operand, bias: Operand | None, *options: Any
) -> Any:
    """Each slice of the input gives a window of slices, and those overlap."""
    groups = options[3]
    stride, padding, extra, dilation = (per_axis(options[at], 3) for at in (0, 1, 2, 4))
    images = g.flatten(g.transpose(_as_batch(g, x, 3), 1, 2), 0, 1)
    across = (stride[1:], padding[1:], extra[1:], groups, dilation[1:])
    out = g.conv_transpose2d(images, g.flatten(weight, 1, 2), None, *across)
    channels, depth, height, width = g.result.shape[-4:]
    windows = g.reshape(out, (-1, x.shape[-3], channels, weight.shape[2], height * width))
    length = depth + 2 * padding[0]
    slices = g.overlap_add(g.transpose(windows, 3, 4), 1, stride[0], dilation[0], length=length)
    return _from_slices(g, g.part(slices, 1, slice(padding[0], padding[0] + depth)), bias)


@translates("convolution")
def _convolution(g: Writer, x: Operand, weight: Operand, bias: Any, *options: Any) -> Any:
    stride, padding, dilation, is_transposed, extra, groups = options
    spatial = weight.ndim - 2
    if is_transposed:
        translation = _transposed3d if spatial == 3 else _transposed
        return translation(g, x, weight, bias, stride, padding, extra, groups, dilation)
    if spatial == 3:
        return _conv3d(g, x, weight, bias, stride, padding, dilation, groups)
    geometry = [per_axis(values, spatial) for values in (stride, padding, dilation)]
    return g.call(f"conv{spatial}d", x, weight, bias, *geometry, groups)


@translates("im2col")
def _im2col(g: Writer, x: Operand, *geometry: Any) -> Any:
    kernel, dilation, (above, beside), stride = (per_axis(values, 2) for values in geometry)
    windows = g.flatten(x, 0, -3)
    if not (is_exactly(above, 0) and is_exactly(beside, 0)):
        windows = g.pad(windows, (beside, beside, above, above))
    for dim in range(2):
        windows = g.unfold(windows, 1 + dim, kernel[dim], stride[dim], dilation[dim])
    return g.reshape(g.permute(windows, (0, 3, 4, 1, 2)), g.result.shape)


@translates("col2im")
def _col2im(g: Writer, x: Operand, *geometry: Any) -> Any:
    sizes, kernel, dilation, padding, stride = (per_axis(values, 2) for values in geometry)
    lengths = [size + 2 * margin for size, margin in zip(sizes, padding, strict=True)]
    counts = [(lengths[at] - _span(kernel[at], dilation[at])) // stride[at] + 1 for at in range(2)]
    image = g.permute(g.reshape(x, (-1, *kernel, *counts)), (0, 3, 4, 1, 2))
    for dim in (1, 0):
        image = g.overlap_add(image, 1 + dim, stride[dim], dilation[dim], length=lengths[dim])
        image = g.part(image, 1 + dim, slice(padding[dim], padding[dim] + sizes[dim]))
    return g.reshape(image, g.result.shape)
