"""Convolution whose taps are moved by given offsets."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.convolution import PerAxis, check_weight_shape, checked_geometry
from tensorcompat.ops.grids import read_at, widened
from tensorcompat.ops.operands import dtype_of

__all__ = ["deform_conv2d"]


def _deformable_reference(
    x: Array,
    offset: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    mask: Array | None = None,
) -> Array:
    step, pad, gap = (np.broadcast_to(value, 2) for value in (stride, padding, dilation))
    taps, sizes = weight.shape[2:], offset.shape[2:]
    parts = offset.shape[1] // (2 * math.prod(taps))
    shifts = offset.reshape(len(x), parts, *taps, 2, *sizes)
    groups, starts = x.shape[1] // weight.shape[1], np.indices(sizes)
    out = np.zeros((len(x), len(weight), *sizes))
    for channel, *tap in np.ndindex(x.shape[1], *taps):
        part, (group, own) = channel * parts // x.shape[1], divmod(channel, weight.shape[1])
        tents = []
        for dim in (0, 1):
            place = starts[dim] * step[dim] - pad[dim] + tap[dim] * gap[dim]
            place = place + shifts[:, part, tap[0], tap[1], dim]
            tents.append(np.maximum(1 - np.abs(place[..., None] - np.arange(x.shape[2 + dim])), 0))
        read = np.einsum("nijh,nijw,nhw->nij", *tents, x[:, channel])
        if mask is not None:
            read = read * mask[:, (part * taps[0] + tap[0]) * taps[1] + tap[1]]
        writes = slice(group * len(weight) // groups, (group + 1) * len(weight) // groups)
        out[:, writes] += read[:, None] * weight[writes, own, tap[0], tap[1], None, None]
    return out if bias is None else out + bias[:, None, None]


def _deformable_type(x: TensorType, offset: TensorType, weight: TensorType, **_: Any) -> TensorType:
    return x.with_shape((x.shape[0], weight.shape[0], *offset.shape[2:]))


@op(_deformable_reference, result=_deformable_type, aliases="none")
def deform_conv2d(
    x: Tensor,
    /,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    mask: Tensor | None = None,
) -> Tensor:
    """torchvision's deformable `conv2d`, whose taps are moved by `offset` and scaled by `mask`.

    `offset` is (batch, 2 * parts * kh * kw, out height, out width), with a pair (down, right) for
    each tap. `mask` has half as many channels. Each of the parts serves an equal share of the
    channels, and the shape of `weight` gives the groups. An offset that is NaN gives NaN.

    >>> image, weight = tc.asarray([[[[0.0, 4.0]]]]), tc.ones(1, 1, 1, 1)
    >>> tc.deform_conv2d(image, tc.asarray([[[[0.0, 0.0]], [[0.25, -0.5]]]]), weight)
    array([[[[1., 2.]]]], dtype=float32)
    """
    checks.tensor(offset, "offset")
    checks.tensor(weight, "weight")
    checks.floats(input=x, offset=offset, weight=weight, bias=bias, mask=mask)
    shape, filters = tuple(x.shape), tuple(weight.shape)
    if len(shape) != 4:
        raise ArgumentError(f"input must have 4 axes; got shape {shape}")
    check_weight_shape(2, filters)
    if shape[1] == 0 or shape[1] % filters[1]:
        raise ArgumentError(
            f"input must have a multiple of {filters[1]} channels for a weight of shape {filters}; "
            f"got shape {shape}"
        )
    pads = checks.per_axis(padding, "padding", 2, minimum=0)
    geometry, _, result = checked_geometry(
        2, shape, filters, stride, pads, dilation, shape[1] // filters[1]
    )
    taps = math.prod(filters[2:])
    parts = _count_parts(tuple(offset.shape), shape[1], taps, result)
    checks.shape_of(mask, "mask", (shape[0], parts * taps, *result[2:]))
    checks.shape_of(bias, "bias", filters[:1])
    checks.allocatable(result, x)
    checks.allocatable((*shape[:2], taps, *result[2:]), x)
    placing = {"stride": geometry["stride"], "padding": pads, "dilation": geometry["dilation"]}
    return _deform_conv2d(x, offset, weight, bias, mask, **placing)


def _count_parts(offsets: Shape, channels: int, taps: int, result: Shape) -> int:
    fits = len(offsets) == 4 and offsets[0] == result[0] and offsets[2:] == result[2:]
    if not fits or offsets[1] == 0 or offsets[1] % (2 * taps):
        raise ArgumentError(
            f"offset must have shape ({result[0]}, {2 * taps} * parts, {result[2]}, {result[3]}); "
            f"got {offsets}"
        )
    parts = offsets[1] // (2 * taps)
    if channels % parts:
        raise ArgumentError(f"the parts of offset must divide the {channels} channels; got {parts}")
    return parts


@composite
def _deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    *,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
) -> Tensor:
    batch, channels, *lengths = x.shape
    kernel, sizes = tuple(weight.shape)[2:], tuple(offset.shape)[2:]
    parts = offset.shape[1] // (2 * math.prod(kernel))
    # Each part of the channels counts as an image.
    images, points = batch * parts, math.prod((*kernel, *sizes))
    shifts = ops.reshape(widened(offset), (images, *kernel, 2, *sizes))

    def spaced(count: int, step: int, axes_after: int) -> Tensor:
        line = ops.mul(ops.arange(count, dtype=dtype_of(shifts), like=x), step)
        return ops.reshape(line, (count, *[1] * axes_after))

    places = []
    for dim, shift in enumerate(ops.unbind(shifts, 3)):
        starts = ops.sub(spaced(sizes[dim], stride[dim], 1 - dim), padding[dim])
        place = ops.add(ops.add(starts, spaced(kernel[dim], dilation[dim], 3 - dim)), shift)
        # An infinite offset then reads zeros, as any other far one does.
        places.append(ops.reshape(ops.clamp(place, -2, lengths[dim] + 1), (images, points)))
    found = read_at(ops.reshape(x, (images, channels // parts, *lengths)), places)
    if mask is not None:
        found = ops.mul(found, ops.reshape(mask, (images, 1, points)))
    columns = ops.reshape(found, (batch, channels * math.prod(kernel), *sizes))
    filters = ops.reshape(weight, (weight.shape[0], math.prod(weight.shape[1:]), 1, 1))
    return ops.conv2d(columns, filters, bias, groups=channels // weight.shape[1])
