"""The windows of an image as columns."""

from __future__ import annotations

import math
from typing import Any

import oneflow as flow

from tensorcompat.extend import MOST_FLOAT32_TERMS, Shape, Tensor
from tensorcompat_oneflow.kernels.tables import BY_RULES, KERNELS

# So that a gradient passes through the tests below, as a call of the other kernel.
BY_RULES.update(("im2col", "col2im"))


def _is_ordinary(x: Tensor, sizes: Shape, geometry: dict[str, Shape]) -> bool:
    """Whether `x` holds floats, and no option exceeds the image. That can overflow 32 bits."""
    return x.is_floating_point() and max(map(max, geometry.values())) <= max(sizes)


@KERNELS.register("im2col")
def _im2col(x: Tensor, **geometry: Shape) -> Any:
    if not _is_ordinary(x, x.shape[2:], geometry):
        return NotImplemented
    return flow._C.unfold(x, data_format="channels_first", **geometry)


@KERNELS.register("col2im")
def _col2im(x: Tensor, *, sizes: Shape, **geometry: Shape) -> Any:
    if not _is_ordinary(x, sizes, geometry):
        return NotImplemented
    # It keeps a running sum for each pixel.
    is_long = math.prod(geometry["kernel_size"]) > MOST_FLOAT32_TERMS
    wide = x.double() if is_long else x
    return flow._C.fold(wide, sizes, data_format="channels_first", **geometry).to(x.dtype)
