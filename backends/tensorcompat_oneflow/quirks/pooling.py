"""Defects in adaptive max pooling."""

import math

from tensorcompat_oneflow.quirks import quirk

_OPS = ("adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d")
_SECOND_DERIVATIVE = (
    "x = array([[[1.0, 2]]], requires_grad=True)\n"
    "y = {}.adaptive_max_pool1d(x, 1)\n"
    "(g,) = flow.autograd.grad((y**2).sum(), x, create_graph=True)\n"
    "flow.autograd.grad(g.sum(), x)[0]"
)

QUIRKS = [
    quirk(
        ops=_OPS,
        when="a window holds NaN",
        reason="NaN is dropped, unless it comes first.",
        native="flow.nn.functional.adaptive_max_pool1d(array([[[1.0, np.nan]]]), 1)",
        portable="tc.adaptive_max_pool1d(array([[[1.0, np.nan]]]), 1)",
        right=[[[math.nan]]],
    ),
    quirk(
        ops=_OPS,
        when="a second derivative is taken",
        reason="The gradient has no gradient of its own, so it raises.",
        native=_SECOND_DERIVATIVE.format("flow.nn.functional"),
        portable=_SECOND_DERIVATIVE.format("tc"),
        right=[[[0, 2]]],
    ),
]
