"""Defects in convolutions."""

from tensorcompat_nnabla.quirks import quirk

_ONE_TENSOR_TWICE = """x = array([[[1.0], [2.0]], [[3.0], [4.0]]], requires_grad=True)
both = x * 1
y = F.sum({}(both, both))
y.forward()
y.backward()
x.g"""

QUIRKS = [
    quirk(
        ops=("conv1d", "conv2d"),
        when="a stride is 0",
        reason="The process dies.",
        native="F.convolution(array([[[1.0, 2, 3]]]), array([[[1.0, 1]]]), stride=(0,))",
        portable="tc.conv1d(array([[[1.0, 2, 3]]]), array([[[1.0, 1]]]), stride=0)",
        right="ArgumentError",
    ),
    quirk(
        ops=("conv_transpose1d", "conv_transpose2d"),
        when="one intermediate result is both the input and the weight",
        reason="The input's gradient overwrites part of the weight's.",
        native=_ONE_TENSOR_TWICE.format("F.deconvolution"),
        portable=_ONE_TENSOR_TWICE.format("tc.conv_transpose1d"),
        right=[[[7.0], [11.0]], [[9.0], [13.0]]],
    ),
]
