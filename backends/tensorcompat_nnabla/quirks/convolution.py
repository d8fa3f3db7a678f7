"""Defects in convolutions."""

from tensorcompat_nnabla.quirks import quirk

QUIRKS = [
    quirk(
        ops=("conv1d", "conv2d"),
        when="a stride is 0",
        reason="The process dies.",
        native="F.convolution(array([[[1.0, 2, 3]]]), array([[[1.0, 1]]]), stride=(0,))",
        portable="tc.conv1d(array([[[1.0, 2, 3]]]), array([[[1.0, 1]]]), stride=0)",
        right="ArgumentError",
    ),
]
