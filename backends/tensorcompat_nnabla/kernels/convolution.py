"""Convolutions."""

from __future__ import annotations

from tensorcompat.extend import KERNELS as CORE, Shape, Tensor
from tensorcompat_nnabla import functions as F
from tensorcompat_nnabla.kernels.tables import KERNELS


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
    return F.convolution(x, weight, bias, 1, padding, stride, dilation, groups)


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
    # Quirk: the input's gradient would overwrite the weight's.
    weight = F.identity(weight) if weight == x else weight
    out = F.deconvolution(
        x, weight, bias, 1, padding, stride, dilation, groups, False, output_padding
    )
    for dim, (before, after) in enumerate(pads, 2):
        if after != before:
            out = CORE["narrow"](out, dim=dim, start=0, length=out.shape[dim] - after + before)
    return out
