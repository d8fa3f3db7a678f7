"""The windows of an image as columns."""

from __future__ import annotations

import math
from typing import Any

import oneflow as flow

from tensorcompat.extend import MOST_FLOAT32_TERMS, Shape, Tensor
from tensorcompat_oneflow.kernels.tables import KERNELS


def _is_ordinary(x: Tensor, sizes: Shape, geometry: dict[str, Shape]) -> bool:
    """Whether `x` holds floats, and no option exceeds the image. That can overflow 32 bits."""
    return x.is_floating_point() and max(map(max, geometry.values())) <= max(sizes)


def _widened(x: Tensor, geometry: dict[str, Shape]) -> Tensor:
    """Quirk: `fold`, which is also the gradient of `unfold`, keeps a running sum for each pixel."""
    return x.double() if math.prod(geometry["kernel_size"]) > MOST_FLOAT32_TERMS else x


@KERNELS.register("im2col")
def _im2col(x: Tensor, **geometry: Shape) -> Any:
    if not _is_ordinary(x, x.shape[2:], geometry):
        return NotImplemented
    wide = _widened(x, geometry) if x.requires_grad else x
    return flow._C.unfold(wide, **geometry).to(x.dtype)


@KERNELS.register("col2im")
def _col2im(x: Tensor, *, sizes: Shape, **geometry: Shape) -> Any:
    if not _is_ordinary(x, sizes, geometry):
        return NotImplemented
    return flow._C.fold(_widened(x, geometry), sizes, **geometry).to(x.dtype)
