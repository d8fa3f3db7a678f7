"""Interpolation and region pooling."""

from __future__ import annotations

import math
import sys
from typing import Any

import torch

from tensorcompat.extend import Shape, Tensor, cubic_weights, dtypes, rounds_to_a_multiple
from tensorcompat_torch.kernels.gathering import take
from tensorcompat_torch.kernels.running_sums import exceeds, gradient_drifts
from tensorcompat_torch.kernels.tables import (
    KERNELS,
    are_ints,
    has_room,
    has_values,
    is_like,
    may_branch_on,
    raising_if,
    shortcut,
)

Scales = tuple[float | None, ...]

# Unlike F.interpolate, these take sizes and scales together.
_nn: Any = torch._C._nn
_NEAREST = {
    (1, False): _nn.upsample_nearest1d,
    (2, False): _nn.upsample_nearest2d,
    (3, False): _nn.upsample_nearest3d,
    (1, True): _nn._upsample_nearest_exact1d,
    (2, True): _nn._upsample_nearest_exact2d,
    (3, True): _nn._upsample_nearest_exact3d,
}
_LINEAR = {1: _nn.upsample_linear1d, 2: _nn.upsample_bilinear2d, 3: _nn.upsample_trilinear3d}
_ANTIALIASED = {
    "linear": _nn._upsample_bilinear2d_aa,
    "cubic": _nn._upsample_bicubic2d_aa,
    "lanczos": getattr(_nn, "_upsample_lanczos2d_aa", None),
}
# torchvision tabulates every sample of a box, also those far outside the image.
_LARGEST_SIDE = 2**12


@KERNELS.register("resize_nearest")
def _resize_nearest(x: Tensor, *, sizes: Shape, scales: Scales, centred: bool) -> Tensor:
    axes = list(zip(x.shape[2:], sizes, scales, strict=True))
    # On the meta device, torch refuses an empty batch.
    refused = x.is_meta and x.shape[0] == 0
    # Quirk: in float64 it breaks ties in float64, and its gradient breaks them in float32.
    refused = refused or x.dtype == torch.float64
    refused = refused or gradient_drifts(x, math.prod(sizes) // math.prod(x.shape[2:]))
    if not refused and (centred or not any(_backward_ignores_scale(*axis) for axis in axes)):
        return _NEAREST[len(sizes), centred](x, sizes, *scales)
    for dim, (length, size, scale) in enumerate(axes, 2):
        step = length / size if scale is None else 1 / scale
        places = (torch.arange(size, dtype=torch.float32, device=x.device) + 0.5 * centred) * step
        x = take(x, places.long().clamp(max=length - 1), dim=dim)
    return x


def _backward_ignores_scale(length: int, size: int, scale: float | None) -> bool:
    """Quirk: the gradient goes to other elements than those that were read."""
    if scale is None or not 1 < scale < 3:
        return False
    return rounds_to_a_multiple(length, size, scale)


@KERNELS.register("resize_short")
def _resize_short(
    x: Tensor, *, kind: str, sizes: Shape, scales: Scales, aligned: bool, antialias: bool
) -> Any:
    if not antialias and kind == "linear":
        return _LINEAR[len(sizes)](x, sizes, aligned, *scales)
    if not antialias:
        return _bicubic(x, sizes, scales, aligned)
    if x.is_cpu and x.element_size() < 4:  # There is no kernel for half precision.
        out = _resize_short(
            x.float(), kind=kind, sizes=sizes, scales=scales, aligned=aligned, antialias=True
        )
        return out if out is NotImplemented else out.to(x.dtype)
    native = _ANTIALIASED[kind]
    # Only newer versions have the Lanczos filter, and only on the CPU.
    if native is None or (kind == "lanczos" and not x.is_cpu):
        return NotImplemented
    if sizes[1] != 1:
        return native(x, sizes, aligned, *scales)
    # Quirk: in a result of one column every row gets the first one's value, so it is made as a row.
    column = native(x, (x.shape[2], 1), aligned, None, scales[1])
    return native(column.mT, (1, sizes[0]), aligned, None, scales[0]).mT


def _bicubic(x: Tensor, sizes: Shape, scales: Scales, aligned: bool) -> Tensor:
    may_keep_both = all(
        scale is not None and 1 <= scale < 2 and not exceeds(size, length, if_unknown=False)
        for length, size, scale in zip(x.shape[2:], sizes, scales, strict=True)
    )
    if aligned or not may_keep_both or scales == (1, 1):
        return _nn.upsample_bicubic2d(x, sizes, aligned, *scales)
    # Quirk: if both sizes stay, only the forward pass heeds the factors. A spare column avoids it.
    return _nn.upsample_bicubic2d(x, (sizes[0], sizes[1] + 1), False, *scales)[..., :-1]


@KERNELS.register("resize_long")
def _resize_long(x: Tensor, *, rounding: str, **placing: Any) -> Any:
    if rounding == "positions" or x.is_meta:
        return _resize_short(x, **placing)
    if x.is_mps:  # It has no float64.
        return NotImplemented
    axes = zip(range(2, x.ndim), x.shape[2:], placing["sizes"], placing["scales"], strict=True)
    listed, aligned, is_cubic = list(axes), placing["aligned"], placing["kind"] == "cubic"
    # Quirk: even in float64 it finds the element in float32, so a position just below snaps to it.
    may_snap = any(exceeds(length * size, 2**22) for _, length, size, _ in listed)
    if placing["antialias"] or not (may_snap or rounding == "step"):
        out = _resize_short(x.double(), **placing)
        return out if out is NotImplemented else out.to(x.dtype)
    for dim, length, size, scale in listed:
        if exceeds(size, length) or exceeds(length, size) or (is_cubic and scale not in (None, 1)):
            step = _step(length, size, scale, aligned, x.device)
            step = step.float().double() if rounding == "step" else step
            offset = 0.0 if aligned else 0.5
            outputs = torch.arange(size, dtype=torch.float64, device=x.device)
            x = _read_between(x, dim, (outputs + offset) * step - offset, is_cubic)
    return x


def _step(length: int, size: int, scale: float | None, aligned: bool, device: Any) -> Tensor:
    """As a tensor, so that an exported program needs no condition on its sizes."""
    old, new = (torch.full((), n, dtype=torch.float64, device=device) for n in (length, size))
    if aligned:
        return (old - 1) / (new - 1).clamp(min=1)
    return old / new if scale is None else torch.full_like(old, 1 / scale)


def _read_between(x: Tensor, dim: int, places: Tensor, is_cubic: bool) -> Tensor:
    low = places.floor()
    past = (places - low).reshape(-1, *[1] * (x.ndim - dim - 1))
    shares = enumerate(cubic_weights(past), -1) if is_cubic else enumerate((1 - past, past))
    first, *others = (
        take(x, (low.long() + step).clamp(0, x.shape[dim] - 1), dim=dim) * share.to(x.dtype)
        for step, share in shares
    )
    return sum(others, first)


@KERNELS.register("upper_bound")
def _upper_bound(x: Tensor, *, ceiling: int) -> Any:
    if not may_branch_on(x) or not x.numel():
        return NotImplemented
    return int(max(min(ceiling, x.max().item()), 1))


@KERNELS.register("roi_align")
def _roi_align(
    x: Tensor,
    images: Tensor,
    corners: Tensor,
    *,
    bins: Shape,
    scale: float,
    ratio: int,
    aligned: bool,
) -> Any:
    if "torchvision.ops" not in sys.modules or x.dtype not in (torch.float32, torch.float64):
        return NotImplemented
    if x.is_meta or corners.dtype != x.dtype or not corners.shape[0]:
        return NotImplemented
    is_far = corners.abs() * scale > _LARGEST_SIDE
    if not may_branch_on(x):
        complaint = f"a compiled roi_align takes no corner beyond {_LARGEST_SIDE} pixels"
        images = images + raising_if(is_far, complaint)
    elif is_far.any():
        return NotImplemented
    # An exported program has no check of its own, and torchvision would read foreign memory.
    images = torch.arange(x.shape[0], dtype=x.dtype, device=x.device).index_select(0, images)
    return _native_roi_align(
        x, torch.cat([images[:, None], corners], 1), bins, scale, ratio, aligned
    )


@shortcut("roi_align", dtypes.FLOATS)
def _roi_align_shortcut(
    x: Tensor,
    boxes: Any,
    output_size: Any,
    spatial_scale: Any = 1.0,
    sampling_ratio: Any = -1,
    aligned: Any = False,
) -> Any:
    if "torchvision.ops" not in sys.modules or torch.jit.is_tracing() or not has_room(x):
        return NotImplemented
    if not (x.ndim == 4 and is_like(x, boxes) and has_values(boxes) and boxes.shape[1:] == (5,)):
        return NotImplemented
    bins = (output_size, output_size) if type(output_size) is int else output_size
    if not (are_ints(bins) and len(bins) == 2 and min(bins) > 0 and type(aligned) is bool):
        return NotImplemented
    if not (
        type(spatial_scale) is float
        and spatial_scale > 0
        and type(sampling_ratio) is int
        and -16 <= sampling_ratio <= 16
    ):
        return NotImplemented
    if not has_room(boxes, math.prod(bins) * max(x.shape[1], 4 * sampling_ratio**2)):
        return NotImplemented
    boxes = boxes.detach()
    lowest, highest = (bounds.tolist() for bounds in boxes.aminmax(dim=0))
    # A NaN fails each of these comparisons.
    are_near = all(
        abs(corner) * spatial_scale <= _LARGEST_SIDE for corner in lowest[1:] + highest[1:]
    )
    if not (are_near and lowest[0] >= 0 and highest[0] < x.shape[0]):
        return NotImplemented
    return _native_roi_align(x, boxes, tuple(bins), spatial_scale, max(sampling_ratio, 0), aligned)


def _native_roi_align(
    x: Tensor, rois: Tensor, bins: Shape, scale: float, ratio: int, aligned: bool
) -> Tensor:
    if aligned and not ratio:
        # Quirk: a box that is inverted along one axis asks for a negative number of samples.
        rois = torch.cat([rois[:, :3], rois[:, 3:].maximum(rois[:, 1:3])], 1)
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or not x.requires_grad:
        return torch.ops.torchvision.roi_align(x, rois, scale, *bins, ratio, aligned)
    return _RoiAlign.apply(x, rois, (scale, bins, x.shape, ratio, aligned), False)


class _RoiAlign(torch.autograd.Function):  # type: ignore[misc]
    """torchvision's kernel or its adjoint. As each other's gradient, they serve every order."""

    @staticmethod
    def forward(x: Tensor, rois: Tensor, options: Any, adjoint: bool) -> Tensor:
        scale, bins, shape, ratio, aligned = options
        if adjoint:
            native = torch.ops.torchvision._roi_align_backward
            return native(x, rois, scale, *bins, *shape, ratio, aligned)
        return torch.ops.torchvision.roi_align(x, rois, scale, *bins, ratio, aligned)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        _, rois, ctx.options, ctx.adjoint = inputs
        ctx.save_for_backward(rois)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> Any:
        return (
            _RoiAlign.apply(g, *ctx.saved_tensors, ctx.options, not ctx.adjoint),
            None,
            None,
            None,
        )
