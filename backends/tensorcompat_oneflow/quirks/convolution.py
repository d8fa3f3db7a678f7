"""Defects in convolutions."""

from tensorcompat_oneflow.quirks import quirk

QUIRKS = [
    quirk(
        ops=("conv1d", "conv2d"),
        when='padding is "same" and the kernel has an even size',
        reason="The odd pad is left out, so the last output is missing.",
        native='layer = flow.nn.Conv1d(1, 1, 2, padding="same", bias=False)\n'
        "flow.nn.init.ones_(layer.weight)\n"
        "layer(array([[[1.0, 2, 3, 4]]]))",
        portable='tc.conv1d(array([[[1.0, 2, 3, 4]]]), flow.ones(1, 1, 2), padding="same")',
        right=[[[3, 5, 7, 4]]],
    ),
    quirk(
        ops=("conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"),
        when="the input and the weight differ in dtype",
        reason="The process dies.",
        native='flow._C.conv1d(flow.ones(1, 1, 4), array([[[1.0, 1]]], "float64"))',
        portable='tc.conv1d(flow.ones(1, 1, 4), array([[[1.0, 1]]], "float64"))',
        right="ArgumentError",
    ),
    quirk(
        ops=("conv1d", "conv2d"),
        when="the kernel is longer than the padded input",
        reason="The process dies.",
        native="flow._C.conv1d(flow.ones(1, 1, 2), flow.ones(1, 1, 3))",
        portable="tc.conv1d(flow.ones(1, 1, 2), flow.ones(1, 1, 3))",
        right="ArgumentError",
    ),
    quirk(
        ops=("conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"),
        when="the input has no batch axis",
        reason="It raises.",
        native="flow._C.conv1d(array([[1.0, 2, 3]]), flow.ones(1, 1, 2))",
        portable="tc.conv1d(array([[1.0, 2, 3]]), flow.ones(1, 1, 2))",
        right=[[3, 5]],
    ),
    quirk(
        ops=("conv_transpose1d", "conv_transpose2d"),
        when="the input needs a gradient and the weight does not",
        reason="The process dies in the backward pass.",
        native="x = array([[[1.0, 2]]], requires_grad=True)\n"
        "flow._C.deconv1d(x, flow.ones(1, 1, 3)).sum().backward()\n"
        "x.grad",
        portable="x = array([[[1.0, 2]]], requires_grad=True)\n"
        "tc.conv_transpose1d(x, flow.ones(1, 1, 3)).sum().backward()\n"
        "x.grad",
        right=[[[3, 3]]],
    ),
]
