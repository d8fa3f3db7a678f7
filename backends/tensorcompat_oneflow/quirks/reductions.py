"""Defects in reductions, softmax and sorting."""

from math import inf, nan

from tensorcompat_oneflow.quirks import quirk

QUIRKS = [
    quirk(
        ops=("amax", "amin"),
        when="a value is NaN",
        reason="It is dropped.",
        native="flow.amax(array([1.0, np.nan, 2.0]))",
        portable="tc.amax(array([1.0, np.nan, 2.0]))",
        right=nan,
    ),
    quirk(
        ops=("amax", "amin", "logsumexp"),
        when="every value is infinite",
        reason="The search starts from the lowest finite number, and returns that.",
        native="flow.amax(array([-np.inf, -np.inf]))",
        portable="tc.amax(array([-np.inf, -np.inf]))",
        right=-inf,
    ),
    quirk(
        ops=("argmax", "argmin", "sort", "topk"),
        when="a value is NaN",
        reason="It is not ranked above the numbers.",
        native="flow.argmax(array([1.0, np.nan, 2.0]))",
        portable="tc.argmax(array([1.0, np.nan, 2.0]))",
        right=1,
    ),
    quirk(
        ops=("cumsum", "softmax", "log_softmax"),
        when="the axis is long",
        reason="A running sum in float32 loses digits.",
        native="flow.cumsum(flow.full((10**6,), 0.1), 0)[-1:]",
        portable="tc.cumsum(flow.full((10**6,), 0.1), 0)[-1:]",
        right=[1e5],
    ),
    quirk(
        ops=("softmax", "log_softmax", "cross_entropy"),
        when="a float32 value is NaN or infinite",
        reason="The result is a number where it should be NaN.",
        native="flow.log_softmax(array([[np.nan, 1.0]]), 1)",
        portable="tc.log_softmax(array([[np.nan, 1.0]]), 1)",
        right=[[nan, nan]],
    ),
    quirk(
        ops=("softmax", "log_softmax"),
        when="the input has no axis",
        reason="The process dies.",
        native="flow.softmax(array(3.0), 0)",
        portable="tc.softmax(array(3.0), 0)",
        right=1,
    ),
    quirk(
        ops=("var", "std"),
        when="every axis is named",
        reason="It raises.",
        native="flow.var(array([[1.0, 3.0], [1.0, 3.0]]), (0, 1), False, True)",
        portable="tc.var(array([[1.0, 3.0], [1.0, 3.0]]), (0, 1), correction=0, keepdim=True)",
        right=[[1]],
    ),
]
