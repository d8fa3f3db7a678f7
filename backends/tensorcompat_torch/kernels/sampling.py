"""Reading at given positions, and torchvision's deformable convolution and suppression."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import torch

from tensorcompat.extend import KERNELS as CORE, Function, Rule, Shape, Tensor
from tensorcompat_torch.autodiff import TorchAutodiff
from tensorcompat_torch.kernels.running_sums import (
    SUMS_OVER_A_BATCH,
    can_widen,
    gradient_drifts,
    in_float64,
    needs_gradient,
)
from tensorcompat_torch.kernels.tables import KERNELS, is_like, may_branch_on

_MODES = {"bilinear": 0, "nearest": 1, "bicubic": 2}
_PADDINGS = {"zeros": 0, "border": 1, "reflection": 2}
_HAS_SECOND_DERIVATIVE = torch.__version__ >= (2, 13)
# Beyond any image. torchvision turns a position into an int32.
_FARTHEST = 2.0**30


def _to_every_order(
    forward: Function, backward: Function, definition: Function, *tensors: Tensor
) -> Any:
    """A kernel whose gradient has no gradient. Where one may be taken, its definition gives it."""
    if not needs_gradient(*tensors) or torch.compiler.is_compiling() or torch.jit.is_tracing():
        return forward(*tensors)
    if torch._C._are_functorch_transforms_active():
        return NotImplemented

    def pullback(cotangents: Any, _: Any, inputs: Any, needed: Sequence[bool]) -> Any:
        if not torch.is_grad_enabled():
            return backward(cotangents[0], *inputs)
        # A tensor that is passed twice needs a gradient for each place.
        apart = [x.view_as(x) for x in inputs]
        wanted = [x for x, need in zip(apart, needed, strict=True) if need]
        found = iter(
            torch.autograd.grad(
                definition(*apart), wanted, cotangents[0], create_graph=True, allow_unused=True
            )
        )
        return [next(found) if need else None for need in needed]

    with torch.no_grad():
        out = forward(*tensors)
    return TorchAutodiff().attach([out], tensors, Rule(pullback))[0]


@KERNELS.register("grid_sample")
def _grid_sample(x: Tensor, grid: Tensor, **options: Any) -> Any:
    if x.element_size() < 4 or grid.element_size() < 4:  # It would find positions in this dtype.
        out = _grid_sample(x.float(), grid.float(), **options)
        return out if out is NotImplemented else out.to(torch.promote_types(x.dtype, grid.dtype))
    if not grid.numel():
        return NotImplemented
    if gradient_drifts(x, math.prod(grid.shape[1:-1]) // math.prod(x.shape[2:])):
        out = _grid_sample(x.double(), grid.double(), **options)
        return out if out is NotImplemented else out.float()
    codes = _MODES[options["mode"]], _PADDINGS[options["padding"]], options["aligned"]
    if _HAS_SECOND_DERIVATIVE:
        return torch.grid_sampler(x, grid, *codes)
    backward = getattr(torch.ops.aten, f"grid_sampler_{x.ndim - 2}d_backward")
    return _to_every_order(
        lambda *tensors: torch.grid_sampler(*tensors, *codes),
        lambda *tensors: backward(*tensors, *codes, (True, True)),
        lambda *tensors: CORE["grid_sample"].decompose(tensors, options),
        x,
        grid,
    )


@KERNELS.register("affine_grid")
def _affine_grid(theta: Tensor, *, sizes: Shape, aligned: bool) -> Any:
    if not theta.shape[0] or theta.element_size() < 4:
        return NotImplemented
    placing = (theta.shape[0], 1, *sizes), aligned
    is_long = SUMS_OVER_A_BATCH.is_passed(theta, math.prod(sizes), in_gradient=True)
    if not (is_long and needs_gradient(theta) and can_widen(theta)):
        return torch.affine_grid_generator(theta, *placing)
    # Quirk: the gradient is a running sum over all points, so it goes through zeros in float64.
    # The values stay torch's own, since a point on a pixel could be rounded to its other side.
    zeros = in_float64(torch.affine_grid_generator, (theta - theta.detach()).nan_to_num(), *placing)
    return torch.affine_grid_generator(theta.detach(), *placing) + zeros


def _suits_torchvision(x: Tensor, *others: Tensor) -> bool:
    if "torchvision.ops" not in sys.modules or not (x.is_cpu or x.is_cuda) or not x.numel():
        return False
    return x.element_size() >= 4 and all(other is None or is_like(x, other) for other in others)


@KERNELS.register("deform_conv2d")
def _deform_conv2d(
    x: Tensor, offset: Tensor, weight: Tensor, bias: Any, mask: Any, **placing: Shape
) -> Any:
    if not _suits_torchvision(x, offset, weight, bias, mask):
        return NotImplemented
    if torch.is_autocast_enabled(x.device.type):  # Its backward kernel would get other dtypes.
        return NotImplemented
    if not (may_branch_on(offset) and offset.detach().abs().max() <= _FARTHEST):
        # Quirk: it reads foreign memory at an offset that is NaN, so the mask carries the NaN.
        flaws = offset.isnan().unflatten(1, (-1, 2)).any(2)
        mask = torch.where(flaws, math.nan, x.new_ones(()) if mask is None else mask)
        offset = offset.nan_to_num().clamp(-_FARTHEST, _FARTHEST)
    has_mask, parts = mask is not None, offset.shape[1] // (2 * math.prod(weight.shape[2:]))
    geometry = (*placing["stride"], *placing["padding"], *placing["dilation"])
    options = (*geometry, x.shape[1] // weight.shape[1], parts, has_mask)

    def definition(x: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor) -> Tensor:
        operands = x, offset, weight, bias, mask if has_mask else None
        return CORE["deform_conv2d"].decompose(operands, placing)

    return _to_every_order(
        lambda *tensors: torch.ops.torchvision.deform_conv2d(*tensors, *options),
        lambda *tensors: torch.ops.torchvision._deform_conv2d_backward(*tensors, *options),
        definition,
        x,
        # Quirk: its backward pass can fail on an axis of size 1 that has an unusual stride.
        weight.flatten().view(weight.shape),
        offset,
        mask if has_mask else x.new_zeros((x.shape[0], 1)),
        x.new_zeros(weight.shape[0]) if bias is None else bias,
    )


@KERNELS.register("nms")
def _nms(boxes: Tensor, scores: Tensor, *, threshold: float) -> Any:
    if not _suits_torchvision(boxes, scores):
        return NotImplemented
    return torch.ops.torchvision.nms(boxes, scores, threshold)


@KERNELS.register("unbeaten")
def _unbeaten(candidates: Tensor, winners: Tensor, beats: Tensor) -> Tensor:
    """A compiler traces this once for each box, which through the ops' checks is slow."""
    return (candidates - winners @ beats).relu()
