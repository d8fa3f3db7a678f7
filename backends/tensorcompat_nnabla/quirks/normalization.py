"""Defects in normalisations."""

from tensorcompat_nnabla.quirks import quirk

QUIRKS = [
    quirk(
        ops=("layer_norm", "batch_norm", "group_norm", "instance_norm"),
        when="the mean is much larger than the spread",
        reason="The variance is the mean square less the squared mean, which cancels.",
        native="F.layer_normalization(array([[10000.0, 10002.0]]), None, None)",
        portable="tc.layer_norm(array([[10000.0, 10002.0]]), (2,))",
        right=[[-1, 1]],
    ),
]
