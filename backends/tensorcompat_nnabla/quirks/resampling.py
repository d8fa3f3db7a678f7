"""Defects in pooling and interpolation."""

import math

from tensorcompat_nnabla.quirks import quirk

_POOLINGS = ("max_pool1d", "max_pool2d", "avg_pool1d", "avg_pool2d")

QUIRKS = [
    quirk(
        ops=("max_pool1d", "max_pool2d"),
        when="a window holds NaN",
        reason="NaN is dropped, unless it comes first.",
        native="F.max_pooling(array([[[[1.0, np.nan]]]]), (1, 2))",
        portable="tc.max_pool2d(array([[[[1.0, np.nan]]]]), (1, 2))",
        right=[[[[math.nan]]]],
    ),
    quirk(
        ops=_POOLINGS,
        when="ceil_mode is set",
        reason="`ignore_border=False` keeps every window that starts within the input.",
        native="F.max_pooling(array([[[[1.0, 2, 3]]]]), (1, 2), (1, 1), ignore_border=False)",
        portable="tc.max_pool2d(array([[[[1.0, 2, 3]]]]), (1, 2), 1, ceil_mode=True)",
        right=[[[[2, 3]]]],
    ),
    quirk(
        ops=("max_pool1d", "avg_pool1d", "adaptive_avg_pool1d"),
        when="one axis is pooled",
        reason="It raises.",
        native="F.max_pooling(array([[[1.0, 2]]]), (2,))",
        portable="tc.max_pool1d(array([[[1.0, 2]]]), 2)",
        right=[[[2]]],
    ),
    quirk(
        ops=("interpolate",),
        when="align_corners is not given",
        reason="The corners are aligned.",
        native="F.interpolate(array([[[0.0, 4]]]), output_size=(4,))",
        portable='tc.interpolate(array([[[0.0, 4]]]), 4, mode="linear")',
        right=[[[0, 1, 3, 4]]],
    ),
    quirk(
        ops=("interpolate",),
        when="an axis shrinks to one element",
        reason="It takes the first element, and not the middle one.",
        native="x = array([[[1.0, 2, 3]]])\n"
        "F.interpolate(x, output_size=(1,), align_corners=False, half_pixel=True)",
        portable='tc.interpolate(array([[[1.0, 2, 3]]]), 1, mode="linear")',
        right=[[[2]]],
    ),
    quirk(
        ops=("roi_align",),
        when="a box has no area",
        reason="It is sampled all the same, where torchvision gives 0.",
        native="F.roi_align(array([[[[5.0]]]]), array([[0.0, 1, 1, 1, 1]]), (1, 1))",
        portable="tc.roi_align(array([[[[5.0]]]]), array([[0.0, 1, 1, 1, 1]]), 1, aligned=True)",
        right=[[[[0]]]],
    ),
    quirk(
        ops=("avg_pool1d", "avg_pool2d"),
        when="the window is long",
        reason="A running sum in float32 loses digits.",
        native="x = array(np.full((1, 1, 1000, 1000), 0.1, 'f'))\n"
        "F.average_pooling(x, (1000, 1000))",
        portable="x = array(np.full((1, 1, 1000, 1000), 0.1, 'f'))\ntc.avg_pool2d(x, 1000)",
        right=[[[[0.1]]]],
    ),
]
