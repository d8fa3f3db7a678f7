"""Convolutions."""

from __future__ import annotations

import math

from tensorcompat.extend import KERNELS as CORE, Function, Shape, Tensor, ops
from tensorcompat_nnabla import functions as F
from tensorcompat_nnabla.kernels.channels import needs_gradient
from tensorcompat_nnabla.kernels.movement import reshape
from tensorcompat_nnabla.kernels.reductions import RUNNING_SUM_LIMIT, pieces
from tensorcompat_nnabla.kernels.tables import KERNELS

# The gradient of a bias keeps a few running sums over each plane. This many equal terms lose 2e-5.
_LARGEST_PLANE = 2**14


def _with_short_sums(
    convolve: Function, x: Tensor, weight: Tensor, bias: Tensor | None, plane: int
) -> Tensor:
    """`convolve(x, weight, bias)`, whose gradients are running sums over the batch and planes."""
    if needs_gradient(bias) and plane > _LARGEST_PLANE:
        out = _with_short_sums(convolve, x, weight, None, plane)
        return ops.add(out, reshape(bias, (out.shape[1], *[1] * (out.ndim - 2))))
    if needs_gradient(weight, bias) and x.shape[0] > RUNNING_SUM_LIMIT:
        # Each part sums into copies of its own.
        parts = [
            convolve(part, F.identity(weight), None if bias is None else F.identity(bias))
            for part in pieces(x, 0, max(RUNNING_SUM_LIMIT, math.isqrt(x.shape[0])))
        ]
        return F.concatenate(*parts, axis=0)
    return convolve(x, weight, bias)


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

    def convolve(*operands: Tensor) -> Tensor:
        return F.convolution(*operands, 1, padding, stride, dilation, groups)

    plane = math.prod(x.shape[2:]) // math.prod(stride)
    return _with_short_sums(convolve, x, weight, bias, plane)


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

    def convolve(*operands: Tensor) -> Tensor:
        arguments = padding, stride, dilation, groups, False, output_padding
        return F.deconvolution(*operands, 1, *arguments)

    out = _with_short_sums(convolve, x, weight, bias, math.prod((*x.shape[2:], *stride)))
    for dim, (before, after) in enumerate(pads, 2):
        if after != before:
            out = CORE["narrow"](out, dim=dim, start=0, length=out.shape[dim] - after + before)
    return out
