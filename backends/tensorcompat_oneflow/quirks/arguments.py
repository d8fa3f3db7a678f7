"""Calls that misread their arguments, or fail for some of them."""

from tensorcompat_oneflow.quirks import quirk

_REMAINDER = "x = array([7.0], requires_grad=True)\n{}(x, array([2.0])).sum().backward()\nx.grad"

QUIRKS = [
    quirk(
        ops=("linear", "matmul"),
        when="the input is a vector",
        reason="Transposes and `alpha` are ignored, so `Linear` uses its weight untransposed.",
        native="flow.nn.functional.linear(array([1.0, 0]), array([[1.0, 2], [3, 4]]))",
        portable="tc.linear(array([1.0, 0]), array([[1.0, 2], [3, 4]]))",
        right=[1, 3],
    ),
    quirk(
        ops=("matmul",),
        when="the batch axes do not broadcast",
        reason="The process dies.",
        native="flow.matmul(flow.ones(2, 2, 3), flow.ones(3, 3, 2))",
        portable="tc.matmul(flow.ones(2, 2, 3), flow.ones(3, 3, 2))",
        right="ArgumentError",
    ),
    quirk(
        ops=("getitem",),
        when="`narrow` has a negative start",
        reason="The rank is added to it, and not the size of the axis.",
        native="flow.narrow(array([1.0, 2, 3, 4]), 0, -1, 1)",
        portable="tc.getitem(array([1.0, 2, 3, 4]), slice(-1, None))",
        right=[4],
    ),
    quirk(
        ops=("vector_norm",),
        when="`norm` of a matrix has the order 1 or infinity",
        reason="It is the matrix norm, and not that of the elements.",
        native="array([[1.0, 2], [3, 4]]).norm(1)",
        portable="tc.vector_norm(array([[1.0, 2], [3, 4]]), 1)",
        right=10,
    ),
    quirk(
        ops=("vector_norm",),
        when="`normalize` is given a vector shorter than 1e-6",
        reason="`eps` bounds the square of the norm, so the result is too short.",
        native="flow.nn.functional.normalize(array([[3e-8, 4e-8]]))",
        portable="x = array([[3e-8, 4e-8]])\nx / tc.clamp(tc.vector_norm(x), 1e-12)",
        right=[[0.6, 0.8]],
    ),
    quirk(
        ops=("roll",),
        when="an axis is named twice",
        reason="Only one of its shifts counts.",
        native="flow.roll(array([1.0, 2, 3]), (1, 1), (0, 0))",
        portable="tc.roll(array([1.0, 2, 3]), (1, 1), (0, 0))",
        right=[2, 3, 1],
    ),
    quirk(
        ops=("dropout",),
        when="`dropout1d`, `dropout2d` or `dropout3d` drops whole channels",
        reason="The check of the probability is inverted, so it raises.",
        native="(flow.nn.functional.dropout2d(flow.ones(1, 2, 1, 1), 0.5) - 1).abs().flatten()",
        portable="(tc.dropout(flow.ones(1, 2, 1, 1), 0.5) - 1).abs().flatten()",
        right=[1, 1],
    ),
    quirk(
        ops=("remainder",),
        when="the dividend needs a gradient and the divisor does not",
        reason="The backward pass of `fmod` and `%` raises.",
        native=_REMAINDER.format("flow.fmod"),
        portable=_REMAINDER.format("tc.remainder"),
        right=[1],
    ),
    quirk(
        ops=("one_hot", "cross_entropy"),
        when="a class is out of bounds",
        reason="The process dies, or the loss is NaN.",
        native="flow.nn.functional.one_hot(array([2]), 2)",
        portable="tc.one_hot(array([2]), 2)",
        right="ArgumentError",
    ),
    quirk(
        ops=("batch_norm",),
        when="it trains on one value for each channel",
        reason="The running variance becomes NaN.",
        native="flow.nn.BatchNorm1d(1)(array([[1.0]]))",
        portable='tc.nn.build(tc.nn.BatchNorm1d(1), "oneflow")(array([[1.0]]))',
        right="ArgumentError",
    ),
]
