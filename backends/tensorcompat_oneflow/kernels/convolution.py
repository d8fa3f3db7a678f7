"""Convolutions."""

from __future__ import annotations

from collections.abc import Sequence

import oneflow as flow

from tensorcompat.extend import KERNELS as CORE, Shape, Tensor, ops
from tensorcompat_oneflow.kernels.tables import BY_RULES, KERNELS
from tensorcompat_oneflow.layout import packed, viewable

# Below this size, one slow call takes less time than several fast ones.
_LARGE = 2**14
# Quirk: the weight's gradient is a running sum over the batch.
LONGEST_BATCH = 4096
_TRANSPOSED = {1: flow._C.deconv1d, 2: flow._C.deconv2d, 3: flow._C.deconv3d}
# Quirk: the gradient ends the process if the weight needs none.
BY_RULES.add("transposed_convolution")


def _conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int] = (1, 1),
    padding: Sequence[int] = (0, 0),
    dilation: Sequence[int] = (1, 1),
    groups: int = 1,
) -> Tensor:
    """The native kernel copies windows slowly, even those of one pixel, which need no copy."""
    if bias is None and x.numel() >= _LARGE and not (x.is_cuda or any(padding)):
        (batch, _, height, width), (outputs, _, *window) = x.shape, weight.shape
        if {*window, *stride, groups} == {1}:
            # This product's backward pass holds a gradient of the weight for each image.
            if outputs <= height * width:
                return _image_by_image(x, weight)
            if batch > 1 and weight.requires_grad and flow.is_grad_enabled():
                return _all_images_at_once(x, weight)
    return flow._C.conv2d(x, weight, bias, stride, padding, dilation, groups)


def _as_matrix(weight: Tensor) -> Tensor:
    return flow._C.reshape(viewable(packed(weight)), (weight.shape[0], weight.shape[1]))


def _image_by_image(x: Tensor, weight: Tensor) -> Tensor:
    batch, inputs, height, width = x.shape
    pixels = flow._C.reshape(viewable(packed(x)), (batch, inputs, height * width))
    return ops.reshape(flow._C.matmul(_as_matrix(weight), pixels), (batch, -1, height, width))


def _all_images_at_once(x: Tensor, weight: Tensor) -> Tensor:
    batch, inputs, height, width = x.shape
    pixels = packed(flow.transpose(viewable(packed(x)), 0, 1))
    out = flow._C.matmul(_as_matrix(weight), flow._C.reshape(pixels, (inputs, -1)))
    return packed(ops.transpose(flow._C.reshape(out, (-1, batch, height, width)), 0, 1))


CONVOLUTIONS = {1: flow._C.conv1d, 2: _conv2d, 3: flow._C.conv3d}


@KERNELS.register("convolution")
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Shape,
    pads: tuple[tuple[int, int], ...],
    dilation: Shape,
    groups: int,
) -> Tensor:
    for dim, (before, after) in enumerate(pads, 2):
        if after != before:
            x = CORE["pad_zeros"](x, dim=dim, before=0, after=after - before)
    padding = [before for before, _ in pads]
    if x.shape[0] > LONGEST_BATCH and weight.requires_grad and x.dtype is flow.float32:
        wide = [None if y is None else y.double() for y in (x, weight, bias)]
        return CONVOLUTIONS[len(stride)](
            *wide, list(stride), padding, list(dilation), groups
        ).float()
    return CONVOLUTIONS[len(stride)](x, weight, bias, list(stride), padding, list(dilation), groups)


@KERNELS.register("transposed_convolution")
def _transposed_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Shape,
    pads: tuple[tuple[int, int], ...],
    dilation: Shape,
    groups: int,
    output_padding: Shape,
) -> Tensor:
    padding = [before for before, _ in pads]
    out = _TRANSPOSED[len(stride)](
        x, weight, bias, stride, padding, output_padding, groups, dilation, "channels_first"
    )
    for dim, (before, after) in enumerate(pads, 2):
        if after != before:
            out = CORE["narrow"](out, dim=dim, start=0, length=out.shape[dim] - after + before)
    return out
