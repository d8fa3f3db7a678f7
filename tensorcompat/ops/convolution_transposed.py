"""Transposed convolutions."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.convolution import (
    PerAxis,
    add_bias,
    check_input_shape,
    check_weight_shape,
    kernel_spans,
    shortened_stride,
    transposed_convolution,
)
from tensorcompat.ops.movement import narrow, pad_zeros
from tensorcompat.ops.result_types import spatial_axes

__all__ = ["conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]


def _transposed_reference(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Array:
    batched = x if x.ndim == weight.ndim else x[None]
    sizes, taps = np.array(batched.shape[2:]), np.array(weight.shape[2:])
    stride, padding, dilation = (
        np.broadcast_to(v, taps.shape) for v in (stride, padding, dilation)
    )
    full = (sizes - 1) * stride + dilation * (taps - 1) + 1 + output_padding
    inputs, outputs = len(weight) // groups, weight.shape[1]
    out = np.zeros((len(batched), groups * outputs, *full))
    for group in range(groups):
        reads = slice(group * inputs, (group + 1) * inputs)
        writes = slice(group * outputs, (group + 1) * outputs)
        for tap in np.ndindex(*taps):
            starts = tap * dilation
            window = map(slice, starts, starts + (sizes - 1) * stride + 1, stride)
            target, entry = (slice(None), writes, *window), (reads, ..., *tap)
            out[target] += np.einsum("nc...,co->no...", batched[:, reads], weight[entry])
    kept = (..., *map(slice, padding, full - padding))
    out = out[kept]
    if bias is not None:
        out = out + bias.reshape(-1, *[1] * len(taps))
    return out if batched is x else out[0]


def _transposed_type(x: TensorType, weight: TensorType, groups: int, **options: Any) -> TensorType:
    rank = weight.ndim - 2
    settings = (options[name] for name in ("stride", "padding", "output_padding", "dilation"))
    axes = spatial_axes(x, rank, weight.shape[2:], *settings)
    sizes = (
        (size - 1) * stride - 2 * pad + gap * (kernel - 1) + extra + 1
        for size, kernel, stride, pad, extra, gap in axes
    )
    return x.with_shape((*x.shape[: -rank - 1], weight.shape[1] * groups, *sizes))


@op(_transposed_reference, result=_transposed_type, aliases="none")
def conv_transpose1d(
    x: Tensor,
    /,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """The adjoint of `conv1d`: `x` is ([batch,] in, length), and `weight` is (in, out / groups, k).

    `padding` is cut from both ends of the result, and `output_padding` lengthens its end. As in
    PyTorch, a weight that is not finite may also spread NaN to outputs that it does not feed.

    >>> tc.conv_transpose1d(tc.asarray([[1.0, 2.0]]), tc.ones(1, 1, 3), stride=2)
    array([[1., 1., 3., 2., 2.]], dtype=float32)
    """
    return _checked(1, x, weight, bias, stride, padding, output_padding, groups, dilation)


@op(_transposed_reference, result=_transposed_type, aliases="none")
def conv_transpose2d(
    x: Tensor,
    /,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """`conv_transpose1d` on two axes: `weight` is (in, out / groups, kh, kw).

    >>> tc.conv_transpose2d(tc.asarray([[[1.0, 2.0]]]), tc.ones(1, 1, 2, 2), stride=2)
    array([[[1., 1., 2., 2.],
            [1., 1., 2., 2.]]], dtype=float32)
    """
    return _checked(2, x, weight, bias, stride, padding, output_padding, groups, dilation)


@op(_transposed_reference, result=_transposed_type, aliases="none")
def conv_transpose3d(
    x: Tensor,
    /,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """`conv_transpose1d` on three axes: `weight` is (in, out / groups, kd, kh, kw).

    >>> tc.conv_transpose3d(tc.ones(1, 2, 3, 4), tc.ones(1, 5, 2, 2, 2), stride=2).shape
    (5, 4, 6, 8)
    """
    return _checked(3, x, weight, bias, stride, padding, output_padding, groups, dilation)


def _checked(
    spatial: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: PerAxis,
    output_padding: PerAxis,
    groups: int,
    dilation: PerAxis,
) -> Tensor:
    checks.tensor(weight, "weight")
    checks.floats(input=x, weight=weight, bias=bias)
    strides = checks.per_axis(stride, "stride", spatial, minimum=1)
    cuts = checks.per_axis(padding, "padding", spatial, minimum=0)
    extras = checks.per_axis(output_padding, "output_padding", spatial, minimum=0)
    dilations = checks.per_axis(dilation, "dilation", spatial, minimum=1)
    groups = checks.integer(groups, "groups", minimum=1)
    shape, filters = tuple(x.shape), tuple(weight.shape)
    _check_channels(spatial, shape, filters, groups)
    channels = filters[1] * groups
    checks.shape_of(bias, "bias", (channels,))
    axes = range(spatial)
    if any(extras[axis] >= max(strides[axis], dilations[axis]) for axis in axes):
        raise ArgumentError(
            "output_padding must be less than the stride or the dilation; "
            f"got {extras} with stride {strides} and dilation {dilations}"
        )
    spans = kernel_spans(weight, dilations)
    full = [
        (shape[axis - spatial] - 1) * strides[axis] + spans[axis] + extras[axis] for axis in axes
    ]
    sizes = tuple(full[axis] - 2 * cuts[axis] for axis in axes)
    if any(size < 1 for size in sizes):
        raise ArgumentError(f"padding must leave at least one output; {cuts} leaves {sizes}")
    batch = shape[: -spatial - 1]
    checks.allocatable((*batch, channels, *full), x)
    x = x if batch else ops.unsqueeze(x, 0)
    strides = tuple(map(shortened_stride, strides, full))
    geometry = {"stride": strides, "dilation": dilations, "groups": groups}
    if all(extras[axis] < strides[axis] for axis in axes):
        pads = tuple((cut, cut) for cut in cuts)
        out = transposed_convolution(x, weight, bias, pads=pads, output_padding=extras, **geometry)
    else:
        # No convolution has this as its adjoint, so the ends are set afterwards.
        out = transposed_convolution(
            x, weight, None, pads=((0, 0),) * spatial, output_padding=(0,) * spatial, **geometry
        )
        for axis in axes:
            out = pad_zeros(out, dim=2 + axis, before=0, after=extras[axis])
            out = narrow(out, dim=2 + axis, start=cuts[axis], length=sizes[axis])
        out = add_bias(out, bias)
    return out if batch else ops.reshape(out, (channels, *sizes))


def _check_channels(spatial: int, shape: Shape, filters: Shape, groups: int) -> None:
    check_input_shape(spatial, shape)
    check_weight_shape(spatial, filters)
    if filters[0] % groups:
        raise ArgumentError(f"groups must divide the {filters[0]} input channels; got {groups}")
    if shape[-spatial - 1] != filters[0]:
        raise ArgumentError(
            f"input must have {filters[0]} channels for a weight of shape {filters}; "
            f"got {shape[-spatial - 1]} in shape {shape}"
        )
