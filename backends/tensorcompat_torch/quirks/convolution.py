"""Defects in convolutions."""

from tensorcompat_torch.quirks import quirk

QUIRKS = [
    quirk(
        ops=("conv1d", "conv2d"),
        when="the input is on the CPU and the weight on the meta device",
        reason="It returns uninitialised memory.",
        native='torch.conv1d(torch.ones(1, 1, 2), torch.ones(1, 1, 2, device="meta"))',
        portable='tc.conv1d(torch.ones(1, 1, 2), torch.ones(1, 1, 2, device="meta"))',
        right="ArgumentError",
    ),
]
