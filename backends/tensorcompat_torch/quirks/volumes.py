"""Defects in the functions on tensors of five axes."""

from tensorcompat_torch.quirks import quirk

_CHANNELS_LAST = (
    "x = torch.arange(8.0).reshape(1, 4, 1, 1, 2).permute(0, 4, 1, 2, 3)\n"
    "{}.pixel_shuffle(x, 2).flatten()"
)

QUIRKS = [
    quirk(
        ops=("pixel_shuffle", "pixel_unshuffle"),
        when="the input has five axes, with the channels last in memory",
        reason="It raises.",
        native=_CHANNELS_LAST.format("torch"),
        portable=_CHANNELS_LAST.format("tc"),
        right=[0, 2, 4, 6, 1, 3, 5, 7],
        versions=("2.13.0",),
    ),
    quirk(
        ops=("avg_pool3d",),
        when="a window fits in the input only with the padding",
        reason="It raises, though `avg_pool2d` takes such a window.",
        native="torch.nn.functional.avg_pool3d(array([[[[27.0]]]]), 3, 1, 1)",
        portable="tc.avg_pool3d(array([[[[27.0]]]]), 3, 1, 1)",
        right=[[[[1]]]],
        versions=("2.13.0",),
    ),
]
