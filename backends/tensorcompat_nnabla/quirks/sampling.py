"""Defects in deformable convolution."""

from tensorcompat_nnabla.quirks import quirk

_FIXED_INPUT = (
    "x, weight = array([[[[0.0, 4]]]]), array([[[[1.0]]]], requires_grad=True)\n"
    "offset = array([[[[0.5, 0.5]], [[0.5, 0.5]]]], requires_grad=True)\n"
    "offset.grad.zero()\n"
    "y = F.sum({})\n"
    "y.forward()\n"
    "y.backward()\n"
    "offset.g"
)

QUIRKS = [
    quirk(
        ops=("deform_conv2d",),
        when="the input needs no gradient",
        reason="The offsets get none either.",
        native=_FIXED_INPUT.format("F.deformable_convolution(x, weight, offset)"),
        portable=_FIXED_INPUT.format("tc.deform_conv2d(x, offset, weight)"),
        right=[[[[-2, -2]], [[2, -2]]]],
    ),
]
