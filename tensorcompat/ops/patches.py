"""Moving pixels between an image's axes and its channels."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite, composite_with
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.convolution import PerAxis, check_input_shape
from tensorcompat.ops.movement import pad_zeros, part_of
from tensorcompat.ops.operands import refuse_bool
from tensorcompat.ops.result_types import count_windows, listed, spatial_axes
from tensorcompat.ops.views import window_span
from tensorcompat.ops.windows import with_batch

__all__ = ["col2im", "im2col", "pixel_shuffle", "pixel_unshuffle"]


def _shuffle_reference(x: Array, upscale_factor: Any) -> Array:
    down, across = np.broadcast_to(upscale_factor, 2)
    *batch, channels, height, width = x.shape
    out = np.zeros((*batch, channels // (down * across), height * down, width * across), x.dtype)
    for at, (row, column) in enumerate(np.ndindex(down, across)):
        out[..., row::down, column::across] = x[..., at :: down * across, :, :]
    return out


def _shuffle_type(x: TensorType, upscale_factor: Any) -> TensorType:
    (*batch, channels, height, width), (down, across) = x.shape, listed(upscale_factor, 2)
    return x.with_shape((*batch, channels // (down * across), height * down, width * across))


@op(_shuffle_reference, result=_shuffle_type, aliases="first", moves="reorders")
def pixel_shuffle(x: Tensor, /, upscale_factor: PerAxis) -> Tensor:
    """Spreads channels over blocks of pixels: (..., c * r * r, h, w) gives (..., c, h * r, w * r).

    The height and the width may each have a factor of their own.

    >>> tc.pixel_shuffle(tc.reshape(tc.arange(4), (4, 1, 1)), 2)
    array([[[0, 1],
            [2, 3]]])
    """
    down, across = factors = _checked_factors(x, upscale_factor, "upscale_factor")
    *batch, channels, height, width = x.shape
    if channels % (down * across):
        raise ArgumentError(
            f"the channels must be a multiple of {down * across} for upscale_factor {factors}; "
            f"got {channels} in shape {tuple(x.shape)}"
        )
    shape = (*batch, channels // (down * across), height * down, width * across)
    if any(size == 0 for size in shape):
        return ops.reshape(x, shape)
    return _pixel_shuffle(x, factors=factors)


def _checked_factors(x: Tensor, factor: PerAxis, name: str) -> Shape:
    checks.tensor(x)
    if len(x.shape) < 3:
        raise ArgumentError(f"input must have at least 3 axes; got shape {tuple(x.shape)}")
    return checks.per_axis(factor, name, 2, minimum=1)


@composite
def _pixel_shuffle(x: Tensor, *, factors: Shape) -> Tensor:
    (*batch, _, height, width), (down, across) = x.shape, factors
    blocks = ops.permute(ops.reshape(x, (-1, down, across, height, width)), (0, 3, 1, 4, 2))
    return ops.reshape(blocks, (*batch, -1, height * down, width * across))


def _unshuffle_reference(x: Array, downscale_factor: Any) -> Array:
    down, across = np.broadcast_to(downscale_factor, 2)
    *batch, channels, height, width = x.shape
    out = np.zeros((*batch, channels * down * across, height // down, width // across), x.dtype)
    for at, (row, column) in enumerate(np.ndindex(down, across)):
        out[..., at :: down * across, :, :] = x[..., row::down, column::across]
    return out


def _unshuffle_type(x: TensorType, downscale_factor: Any) -> TensorType:
    (*batch, channels, height, width), (down, across) = x.shape, listed(downscale_factor, 2)
    return x.with_shape((*batch, channels * down * across, height // down, width // across))


@op(_unshuffle_reference, result=_unshuffle_type, aliases="first", moves="reorders")
def pixel_unshuffle(x: Tensor, /, downscale_factor: PerAxis) -> Tensor:
    """The inverse of `pixel_shuffle`: each block of pixels becomes channels.

    >>> tc.pixel_unshuffle(tc.asarray([[[0, 1], [2, 3]]]), 2)[:, 0, 0]
    array([0, 1, 2, 3])
    """
    down, across = factors = _checked_factors(x, downscale_factor, "downscale_factor")
    *batch, channels, height, width = x.shape
    if height % down or width % across:
        raise ArgumentError(
            f"downscale_factor must divide the height and the width; got {factors} "
            f"for shape {tuple(x.shape)}"
        )
    shape = (*batch, channels * down * across, height // down, width // across)
    if any(size == 0 for size in shape):
        return ops.reshape(x, shape)
    return _pixel_unshuffle(x, factors=factors)


@composite
def _pixel_unshuffle(x: Tensor, *, factors: Shape) -> Tensor:
    (*batch, _, height, width), (down, across) = x.shape, factors
    rows, columns = height // down, width // across
    blocks = ops.permute(ops.reshape(x, (-1, rows, down, columns, across)), (0, 2, 4, 1, 3))
    return ops.reshape(blocks, (*batch, -1, rows, columns))


def _reference_reads(sizes: Any, *geometry: Any) -> Iterator[tuple[Array, Array, Array]]:
    """For each element of a window: the windows in which it is no padding, and its pixels there."""
    sizes, taps, gaps, pads, steps = (np.broadcast_to(v, 2) for v in (sizes, *geometry))
    starts = map(np.arange, -pads, sizes + pads - gaps * (taps - 1), steps)
    corners = np.stack(np.meshgrid(*starts, indexing="ij"), -1).reshape(-1, 2)
    for tap in np.ndindex(*taps):
        pixels = corners + gaps * tap
        inside = ((pixels >= 0) & (pixels < sizes)).all(1)
        yield inside, pixels[inside, 0], pixels[inside, 1]


def _im2col_reference(
    x: Array, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Array:
    reads = list(_reference_reads(x.shape[-2:], kernel_size, dilation, padding, stride))
    out = np.zeros((*x.shape[:-3], x.shape[-3] * len(reads), len(reads[0][0])), x.dtype)
    for tap, (inside, rows, columns) in enumerate(reads):
        out[..., tap :: len(reads), inside] = x[..., rows, columns]
    return out


def _im2col_type(
    x: TensorType, kernel_size: Any, dilation: Any, padding: Any, stride: Any
) -> TensorType:
    axes = spatial_axes(x, 2, kernel_size, stride, padding, dilation)
    patch = x.shape[-3] * math.prod(listed(kernel_size, 2))
    return x.with_shape((*x.shape[:-3], patch, math.prod(count_windows(*axis) for axis in axes)))


@op(_im2col_reference, result=_im2col_type, aliases="first", sized_by=["kernel_size", "padding"])
def im2col(
    x: Tensor,
    /,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Tensor:
    """Each window of an image as a column, as `torch.nn.functional.unfold`.

    `x` is ([batch,] channels, h, w), and the result is ([batch,] channels * kh * kw, windows).

    >>> tc.im2col(tc.asarray([[[1, 2, 3]]]), (1, 2))
    array([[1, 2],
           [2, 3]])
    """
    checks.tensor(x)
    shape = tuple(x.shape)
    check_input_shape(2, shape)
    geometry = _checked_geometry(x, shape, kernel_size, dilation, padding, stride)
    count = math.prod(_counts(shape[-2:], **geometry))
    checks.allocatable((*shape[:-2], *geometry["kernel_size"], count), x)
    out = _im2col(with_batch(x, 2), **geometry)
    return out if len(shape) == 4 else ops.squeeze(out, 0)


def _checked_geometry(
    x: Tensor,
    image: Shape,
    kernel_size: PerAxis,
    dilation: PerAxis,
    padding: PerAxis,
    stride: PerAxis,
) -> dict[str, Shape]:
    geometry = {
        "kernel_size": checks.per_axis(kernel_size, "kernel_size", 2, minimum=1),
        "dilation": checks.per_axis(dilation, "dilation", 2, minimum=1),
        "padding": checks.per_axis(padding, "padding", 2, minimum=0),
        "stride": checks.per_axis(stride, "stride", 2, minimum=1),
    }
    spans = tuple(map(window_span, geometry["kernel_size"], geometry["dilation"]))
    padded = tuple(image[axis] + 2 * geometry["padding"][axis] for axis in (-2, -1))
    if any(span > size for span, size in zip(spans, padded, strict=True)):
        raise ArgumentError(
            f"a window must fit in the padded image; it spans {spans}, and the image {padded}"
        )
    checks.allocatable((*image[:-2], *padded), x)
    return geometry


def _counts(
    sizes: Shape, kernel_size: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> Shape:
    return tuple(map(count_windows, sizes, kernel_size, stride, padding, dilation))


def _col2im_reference(
    x: Array,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Array:
    reads = list(_reference_reads(output_size, kernel_size, dilation, padding, stride))
    shape = (*x.shape[:-2], x.shape[-2] // len(reads), *np.broadcast_to(output_size, 2))
    out = np.zeros(shape, x.dtype)
    for tap, (inside, rows, columns) in enumerate(reads):
        out[..., rows, columns] += x[..., tap :: len(reads), inside]
    return out


def _col2im_type(x: TensorType, output_size: Any, kernel_size: Any, **_: Any) -> TensorType:
    channels = x.shape[-2] // math.prod(listed(kernel_size, 2))
    return x.with_shape((*x.shape[:-2], channels, *listed(output_size, 2)))


@op(_col2im_reference, result=_col2im_type, aliases="first", sized_by=["output_size", "padding"])
def col2im(
    x: Tensor,
    /,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Tensor:
    """Adds the columns of `im2col` back into an image, as `torch.nn.functional.fold`.

    >>> tc.col2im(tc.asarray([[1, 2], [2, 3]]), (1, 3), (1, 2))
    array([[[1, 4, 3]]])
    """
    refuse_bool(checks.tensor(x))
    shape = tuple(x.shape)
    check_input_shape(1, shape)
    sizes = checks.per_axis(output_size, "output_size", 2, minimum=1)
    taps = math.prod(checks.per_axis(kernel_size, "kernel_size", 2, minimum=1))
    if shape[-2] % taps:
        raise ArgumentError(
            f"a column's length must be a multiple of the {taps} elements of a window; "
            f"got {shape[-2]} in shape {shape}"
        )
    image = (*shape[:-2], shape[-2] // taps, *sizes)
    geometry = _checked_geometry(x, image, kernel_size, dilation, padding, stride)
    down, across = _counts(sizes, **geometry)
    if shape[-1] != down * across:
        raise ArgumentError(
            f"input must have a column for each of the {down} x {across} windows in an image of "
            f"size {sizes}; got {shape[-1]} in shape {shape}"
        )
    out = _col2im(with_batch(x, 1), sizes=sizes, **geometry)
    return out if len(shape) == 3 else ops.squeeze(out, 0)


# Each of these two is the other's gradient, so a backend's native ones serve every order.


@composite_with(lambda g, out, x, **geometry: _col2im(g, sizes=tuple(x.shape)[2:], **geometry))
def _im2col(
    x: Tensor, *, kernel_size: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> Tensor:
    batch, channels, *_ = x.shape
    for axis, pad in enumerate(padding):
        x = pad_zeros(x, dim=2 + axis, before=pad, after=pad)
    for axis, taps in enumerate(kernel_size):
        x = ops.unfold(x, 2 + axis, taps, stride[axis], dilation[axis])
    shape = (batch, channels * math.prod(kernel_size), x.shape[2] * x.shape[3])
    return ops.reshape(ops.permute(x, (0, 1, 4, 5, 2, 3)), shape)


@composite_with(lambda g, out, x, sizes, **geometry: _im2col(g, **geometry))
def _col2im(
    x: Tensor, *, sizes: Shape, kernel_size: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> Tensor:
    batch, patch, _ = x.shape
    counts = _counts(sizes, kernel_size, dilation, padding, stride)
    x = ops.reshape(x, (batch, patch // math.prod(kernel_size), *kernel_size, *counts))
    x = ops.permute(x, (0, 1, 4, 5, 2, 3))
    for axis in (1, 0):
        length = sizes[axis] + 2 * padding[axis]
        x = ops.overlap_add(x, 2 + axis, stride[axis], dilation[axis], length=length)
        x = part_of(x, 2 + axis, padding[axis], sizes[axis])
    return x
