"""Runs a source without the defects of OneFlow that its port does not have."""

from __future__ import annotations

from typing import Any

import oneflow as flow

from tensorcompat.extend import Function, Tensor, ops


def _nansum(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return flow.sum(flow.where(flow.isnan(x), flow.zeros_like(x), x), *args, **kwargs)


def _deform_conv2d(
    x: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *options: Any
) -> Tensor:
    strides, pads, dilations, has_mask = options[0:2], options[2:4], options[4:6], options[8]
    return ops.deform_conv2d(
        x, offset, weight, bias, strides, pads, dilations, mask if has_mask else None
    )


# By entry: the defect, and the function that runs instead.
AVOIDED: dict[str, tuple[str, Function]] = {
    "deform_conv2d": (
        "OneFlow's deform_conv2d has wrong gradients with several output channels",
        _deform_conv2d,
    ),
    "diagonal": (
        "OneFlow's diagonal can have a wrong gradient over more than two axes",
        ops.diagonal,
    ),
    "reduce_nansum": ("OneFlow's nansum passes a gradient to a NaN that it leaves out", _nansum),
}
