"""Defects in linear algebra."""

from tensorcompat_oneflow.quirks import quirk

QUIRKS = [
    quirk(
        ops=("inv",),
        when="the matrix is singular",
        reason="The process dies.",
        native="flow.linalg.inv(flow.ones(2, 2))",
        portable="tc.inv(flow.ones(2, 2))",
        right="ArgumentError",
    ),
]
