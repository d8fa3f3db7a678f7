"""Convolutions, over any number of spatial axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite_with
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.movement import pad_zeros, part_of
from tensorcompat.ops.result_types import ceil_div, count_windows, spatial_axes
from tensorcompat.ops.views import window_span

__all__ = ["conv1d", "conv2d", "conv3d"]

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = PerAxis | Literal["same", "valid"]
Pads: TypeAlias = tuple[tuple[int, int], ...]


def _convolution_reference(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    if x.ndim < weight.ndim:
        return np.asarray(
            _convolution_reference(x[None], weight, bias, stride, padding, dilation, groups)[0]
        )
    sizes, taps = np.array(x.shape[2:]), np.array(weight.shape[2:])
    stride, dilation = np.broadcast_to(stride, taps.shape), np.broadcast_to(dilation, taps.shape)
    reach = dilation * (taps - 1) + 1
    if isinstance(padding, str):
        needed = np.maximum((-(-sizes // stride) - 1) * stride + reach - sizes, 0)
        total = needed * (padding == "same")
    else:
        total = 2 * np.broadcast_to(padding, taps.shape)
    padded = np.pad(x, [(0, 0), (0, 0), *zip(total // 2, total - total // 2, strict=True)])
    counts = (sizes + total - reach) // stride + 1
    out = np.zeros((len(x), len(weight), *counts))
    inputs, outputs = weight.shape[1], len(weight) // groups
    for group in range(groups):
        reads = slice(group * inputs, (group + 1) * inputs)
        writes = slice(group * outputs, (group + 1) * outputs)
        for tap in np.ndindex(*taps):
            starts = tap * dilation
            window = map(slice, starts, starts + (counts - 1) * stride + 1, stride)
            source, entry = (slice(None), reads, *window), (writes, ..., *tap)
            out[:, writes] += np.einsum("nc...,oc->no...", padded[source], weight[entry])
    return out if bias is None else out + bias.reshape(-1, *[1] * len(taps))


def _convolution_type(
    x: TensorType, weight: TensorType, stride: Any, padding: Any, dilation: Any, **_: Any
) -> TensorType:
    rank = weight.ndim - 2
    pad = 0 if isinstance(padding, str) else padding
    axes = spatial_axes(x, rank, weight.shape[2:], stride, pad, dilation)
    sizes = (
        ceil_div(axis[0], axis[2]) if padding == "same" else count_windows(*axis) for axis in axes
    )
    return x.with_shape((*x.shape[: -rank - 1], weight.shape[0], *sizes))


@op(_convolution_reference, result=_convolution_type, aliases="none")
def conv1d(
    x: Tensor,
    /,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlates `x` of shape ([batch,] in, length) with `weight` of (out, in / groups, k).

    `padding="same"` gives `ceil(length / stride)` outputs, and puts an odd pad at the end. As in
    PyTorch, a weight that is not finite times the padding may count as NaN or as 0.

    >>> tc.conv1d(tc.asarray([[1.0, 2.0, 3.0, 4.0]]), tc.ones(1, 1, 2), padding="same")
    array([[3., 5., 7., 4.]], dtype=float32)
    """
    return _checked_convolution(1, x, weight, bias, stride, padding, dilation, groups)


@op(_convolution_reference, result=_convolution_type, aliases="none")
def conv2d(
    x: Tensor,
    /,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """`conv1d` on two axes: `x` is ([batch,] in, h, w), and `weight` is (out, in / groups, kh, kw).

    >>> tc.conv2d(tc.asarray([[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]]), tc.ones(1, 1, 2, 2))
    array([[[12., 16.]]], dtype=float32)
    """
    return _checked_convolution(2, x, weight, bias, stride, padding, dilation, groups)


@op(_convolution_reference, result=_convolution_type, aliases="none")
def conv3d(
    x: Tensor,
    /,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """`conv1d` on three axes: `x` is ([batch,] in, d, h, w).

    >>> tc.conv3d(tc.ones(1, 2, 2, 3), tc.ones(1, 1, 2, 2, 2))
    array([[[[8., 8.]]]], dtype=float32)
    """
    return _checked_convolution(3, x, weight, bias, stride, padding, dilation, groups)


def _checked_convolution(
    spatial: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    groups: int,
) -> Tensor:
    checks.tensor(weight, "weight")
    checks.floats(input=x, weight=weight, bias=bias)
    shape, filters = tuple(x.shape), tuple(weight.shape)
    geometry, padded_shape, result_shape = checked_geometry(
        spatial, shape, filters, stride, padding, dilation, groups
    )
    checks.shape_of(bias, "bias", filters[:1])
    checks.allocatable(padded_shape, x)
    checks.allocatable(result_shape, x)
    if len(shape) == spatial + 2:
        return convolution(x, weight, bias, **geometry)
    return ops.reshape(convolution(ops.unsqueeze(x, 0), weight, bias, **geometry), result_shape)


def checked_geometry(
    spatial: int,
    shape: Shape,
    filters: Shape,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    groups: int,
) -> tuple[dict[str, Any], Shape, Shape]:
    """The parameters of `convolution`, and the shapes of the padded input and of the result."""
    strides = checks.per_axis(stride, "stride", spatial, minimum=1)
    dilations = checks.per_axis(dilation, "dilation", spatial, minimum=1)
    groups = checks.integer(groups, "groups", minimum=1)
    _check_channels(spatial, shape, filters, groups)
    sizes = shape[-spatial:]
    spans = tuple(map(window_span, filters[2:], dilations))
    pads = _pads(padding, sizes, spans, strides)
    padded = tuple(size + before + after for size, (before, after) in zip(sizes, pads, strict=True))
    if any(span > size for span, size in zip(spans, padded, strict=True)):
        raise ArgumentError(
            f"the kernel must fit in the padded input; it spans {spans}, and the input {padded}"
        )
    counts = [
        (size - span) // step + 1 for size, span, step in zip(padded, spans, strides, strict=True)
    ]
    strides = tuple(map(shortened_stride, strides, padded))
    geometry = {"stride": strides, "pads": pads, "dilation": dilations, "groups": groups}
    return geometry, (*shape[:-spatial], *padded), (*shape[: -spatial - 1], filters[0], *counts)


def shortened_stride(step: int, enough: int) -> int:
    """`enough` in place of a very long stride beyond it, on which torch's kernels fail."""
    return step if checks.is_symbolic(step) or step < 2**15 or step <= enough else enough


def check_input_shape(spatial: int, shape: Shape) -> None:
    """Checks a shape of the form ([batch,] channels, *sizes)."""
    if len(shape) not in (spatial + 1, spatial + 2):
        raise ArgumentError(
            f"input must have {spatial + 1} axes, or {spatial + 2} with a batch; got shape {shape}"
        )
    if any(size == 0 for size in shape[-spatial - 1 :]):
        raise ArgumentError(f"of the input's axes only the batch may be empty; got shape {shape}")


def check_weight_shape(spatial: int, filters: Shape) -> None:
    if len(filters) != spatial + 2 or any(size == 0 for size in filters):
        raise ArgumentError(f"weight must have {spatial + 2} axes, none empty; got shape {filters}")


def kernel_spans(weight: Tensor, dilation: Shape) -> Shape:
    taps = tuple(weight.shape)[2:]
    return tuple(window_span(count, gap) for count, gap in zip(taps, dilation, strict=True))


def _check_channels(spatial: int, shape: Shape, filters: Shape, groups: int) -> None:
    check_input_shape(spatial, shape)
    check_weight_shape(spatial, filters)
    if filters[0] % groups:
        raise ArgumentError(f"groups must divide the {filters[0]} output channels; got {groups}")
    if shape[-spatial - 1] != filters[1] * groups:
        raise ArgumentError(
            f"input must have {filters[1] * groups} channels for a weight of shape {filters} and "
            f"{groups} groups; got {shape[-spatial - 1]} in shape {shape}"
        )


def _pads(padding: Padding, sizes: Shape, spans: Shape, strides: Shape) -> Pads:
    if not isinstance(padding, str):
        return tuple((pad, pad) for pad in checks.per_axis(padding, "padding", len(sizes), 0))
    if checks.choice(padding, "padding", ("same", "valid")) == "valid":
        return ((0, 0),) * len(sizes)
    totals = [
        span - 1 if step == 1 else max(span - 1 - (size - 1) % step, 0)
        for size, span, step in zip(sizes, spans, strides, strict=True)
    ]
    return tuple((total // 2, total - total // 2) for total in totals)


# The derivatives of the two kernels below are again those kernels, so a backend's native ones serve
# every order. In `pads`, the pad after an axis is never the smaller.


def _input_gradient(g: Tensor, x: Tensor, weight: Tensor, **geometry: Any) -> Tensor:
    spans = kernel_spans(weight, geometry["dilation"])
    axes = zip(tuple(x.shape)[2:], geometry["pads"], spans, geometry["stride"], strict=True)
    unread = tuple((size + sum(pads) - span) % step for size, pads, span, step in axes)
    return transposed_convolution(g, weight, None, output_padding=unread, **geometry)


def _weight_gradient(
    g: Tensor, x: Tensor, weight: Tensor, *, stride: Shape, pads: Pads, dilation: Shape, groups: int
) -> Tensor:
    """Convolves `x` with `g`, where batch and channels swap roles, as do stride and dilation."""
    for axis, span in enumerate(kernel_spans(weight, dilation)):
        before, after = pads[axis]
        x = pad_zeros(x, dim=2 + axis, before=before, after=after)
        read = (g.shape[2 + axis] - 1) * stride[axis] + span
        x = part_of(x, 2 + axis, 0, read)
    batch, _, *sizes = x.shape
    inputs = weight.shape[1]
    x = ops.transpose(ops.reshape(x, (batch, groups, inputs, math.prod(sizes))), 0, 2)
    gradient = convolution(
        ops.reshape(x, (inputs, groups * batch, *sizes)),
        ops.transpose(g, 0, 1),
        None,
        stride=dilation,
        pads=((0, 0),) * len(pads),
        dilation=stride,
        groups=groups,
    )
    return ops.transpose(gradient, 0, 1)


def _bias_gradient(g: Tensor, *_: Any, **geometry: Any) -> Tensor:
    return ops.sum(g, (0, *range(2, len(g.shape))))


def add_bias(x: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return x
    return ops.add(x, ops.reshape(bias, (bias.shape[0], *[1] * (len(x.shape) - 2))))


@composite_with(
    lambda g, out, x, weight, bias, **geometry: _input_gradient(g, x, weight, **geometry),
    lambda g, out, x, weight, bias, **geometry: _weight_gradient(g, x, weight, **geometry),
    _bias_gradient,
)
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    stride: Shape,
    pads: Pads,
    dilation: Shape,
    groups: int,
) -> Tensor:
    batch, spatial = x.shape[0], len(stride)
    outputs, inputs, *taps = weight.shape
    for axis, (before, after) in enumerate(pads):
        x = pad_zeros(x, dim=2 + axis, before=before, after=after)
    for axis in range(spatial):
        x = ops.unfold(x, 2 + axis, taps[axis], stride[axis], dilation[axis])
    counts = tuple(x.shape)[2 : 2 + spatial]
    patch = inputs * math.prod(taps)
    order = (0, 1, *range(2 + spatial, 2 + 2 * spatial), *range(2, 2 + spatial))
    columns = ops.reshape(ops.permute(x, order), (batch, groups, patch, math.prod(counts)))
    out = ops.matmul(ops.reshape(weight, (groups, outputs // groups, patch)), columns)
    return add_bias(ops.reshape(out, (batch, outputs, *counts)), bias)


@composite_with(
    lambda g, out, x, weight, bias, output_padding, **geometry: convolution(
        g, weight, None, **geometry
    ),
    lambda g, out, x, weight, bias, output_padding, **geometry: _weight_gradient(
        x, g, weight, **geometry
    ),
    _bias_gradient,
)
def transposed_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    stride: Shape,
    pads: Pads,
    dilation: Shape,
    groups: int,
    output_padding: Shape,
) -> Tensor:
    """The adjoint of `convolution`. Each output padding is less than its stride."""
    batch, inputs, *counts = x.shape
    _, outputs, *taps = weight.shape
    spatial, patch = len(stride), outputs * math.prod(taps)
    filters = ops.transpose(ops.reshape(weight, (groups, inputs // groups, patch)), 1, 2)
    out = ops.matmul(filters, ops.reshape(x, (batch, groups, inputs // groups, math.prod(counts))))
    order = (0, 1, *range(2 + spatial, 2 + 2 * spatial), *range(2, 2 + spatial))
    out = ops.permute(ops.reshape(out, (batch, groups * outputs, *taps, *counts)), order)
    spans = kernel_spans(weight, dilation)
    for axis in reversed(range(spatial)):
        length = (counts[axis] - 1) * stride[axis] + spans[axis] + output_padding[axis]
        out = ops.overlap_add(out, 2 + axis, stride[axis], dilation[axis], length=length)
        out = part_of(out, 2 + axis, pads[axis][0], length - sum(pads[axis]))
    return add_bias(out, bias)
