"""Interpolation and region pooling."""

from __future__ import annotations

from typing import Any

import oneflow as flow

from tensorcompat.extend import Function, Shape, Tensor, follows_sizes, ops
from tensorcompat_oneflow.autodiff import apply_function
from tensorcompat_oneflow.kernels.tables import KERNELS
from tensorcompat_oneflow.layout import packed

_NATIVE = {
    ("linear", 2): "upsample_bilinear_2d",
    ("linear", 3): "upsample_trilinear_3d",
    ("cubic", 2): "upsample_bicubic_2d",
}


def _linear_map(function: Function, adjoint: Function, x: Tensor) -> Tensor:
    """`function(x)`. It and its adjoint are each other's gradient, and so serve every order."""
    if not (x.requires_grad and flow.is_grad_enabled()):
        return function(packed(x))
    return apply_function(
        "linear_map",
        lambda _, value: function(packed(value).detach()),
        lambda _, cotangent: _linear_map(adjoint, function, cotangent),
        x,
    )


@KERNELS.register("resize_short")
def _resize_short(
    x: Tensor,
    *,
    kind: str,
    sizes: Shape,
    scales: tuple[float | None, ...],
    aligned: bool,
    antialias: bool,
) -> Any:
    if antialias or not (aligned or follows_sizes(x, sizes, scales)):
        return NotImplemented
    if len(sizes) == 1:
        plane = ops.unsqueeze(x, 2)
        return ops.reshape(_resized(plane, kind, (1, *sizes), aligned), (*x.shape[:2], *sizes))
    return _resized(x, kind, sizes, aligned)


@KERNELS.register("resize_long")
def _resize_long(x: Tensor, *, rounding: str, **placing: Any) -> Any:
    if rounding != "nothing":
        return NotImplemented
    out = _resize_short(ops.astype(x, "float64"), **placing)
    return out if out is NotImplemented else ops.astype(out, x.dtype)


def _resized(x: Tensor, kind: str, sizes: Shape, aligned: bool) -> Tensor:
    """Quirk: the gradient has no gradient of its own."""
    shape, dtype, device = tuple(x.shape), x.dtype, x.device

    def resize(image: Tensor) -> Tensor:
        return getattr(flow._C, _NATIVE[kind, len(sizes)])(
            image,
            *(size / length for size, length in zip(sizes, shape[2:], strict=True)),
            align_corners=aligned,
            output_size=sizes,
            data_format="channels_first",
        )

    def adjoint(cotangent: Tensor) -> Tensor:
        # Only autograd can reach the kernel of the gradient.
        with flow.enable_grad():
            image = flow.zeros(shape, dtype=dtype, device=device, requires_grad=True)
            return flow.autograd.grad(resize(image), image, cotangent)[0]

    return _linear_map(resize, adjoint, x)


@KERNELS.register("upper_bound")
def _upper_bound(x: Tensor, *, ceiling: int) -> int:
    return int(min(ceiling, x.numpy().max(initial=1)))
