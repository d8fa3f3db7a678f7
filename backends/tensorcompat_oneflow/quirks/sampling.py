"""Defects in deformable convolution."""

import math

from tensorcompat_oneflow.quirks import quirk

_TWO_CHANNELS = (
    "x = array([[[[1.0, 2]]]], requires_grad=True)\n"
    "y = {}.deform_conv2d(x, flow.zeros(1, 2, 1, 2), array([[[[1.0]]], [[[2.0]]]]))\n"
    "flow.autograd.grad((y * array([[[[1.0, 2]], [[3, 4]]]])).sum(), x)[0]"
)
_NAN = (
    "offset = array([[[[0.0]], [[np.nan]]]])\n"
    "{}.deform_conv2d(flow.ones(1, 1, 1, 4), offset, flow.ones(1, 1, 1, 1), stride=(4, 4))"
)

QUIRKS = [
    quirk(
        ops=("deform_conv2d",),
        when="there are several output channels",
        reason="The gradients of the input, offset and mask mix up channels and positions.",
        native=_TWO_CHANNELS.format("flow.nn.functional"),
        portable=_TWO_CHANNELS.format("tc"),
        right=[[[[7, 10]]]],
    ),
    quirk(
        ops=("deform_conv2d",),
        when="an offset is NaN",
        reason="The process dies.",
        native=_NAN.format("flow.nn.functional"),
        portable=_NAN.format("tc"),
        right=[[[[math.nan]]]],
    ),
]
