"""Defects in normalisations."""

from tensorcompat_oneflow.quirks import quirk

_SECOND_DERIVATIVE = (
    "x = array([[1.0], [-1.0]], requires_grad=True)\n"
    "(g,) = flow.autograd.grad(({} * array([[1.0], [0.0]])).sum(), x, create_graph=True)\n"
    "flow.autograd.grad((g * array([[1.0], [0.0]])).sum(), x)[0]"
)

QUIRKS = [
    quirk(
        ops=("layer_norm",),
        when="there is a weight or a bias, but not both",
        reason="It is ignored.",
        native="flow.nn.functional.layer_norm(array([[0.0, 2.0]]), (2,), array([3.0, 3.0]))",
        portable="tc.layer_norm(array([[0.0, 2.0]]), (2,), array([3.0, 3.0]))",
        right=[[-3, 3]],
    ),
    quirk(
        ops=("layer_norm",),
        when="every axis is normalised",
        reason="It raises.",
        native="flow.nn.functional.layer_norm(array([0.0, 2.0]), (2,))",
        portable="tc.layer_norm(array([0.0, 2.0]), (2,))",
        right=[-1, 1],
    ),
    quirk(
        ops=("batch_norm",),
        when="it has a weight or a bias, but not both",
        reason="It is ignored.",
        native="flow.nn.functional.batch_norm("
        "array([[0.0], [2.0]]), None, None, array([3.0]), training=True)",
        portable="tc.batch_norm(array([[0.0], [2.0]]), None, None, array([3.0]), training=True)",
        right=[[-3], [3]],
    ),
    quirk(
        ops=("batch_norm",),
        when="the mean is much larger than the spread",
        reason="The variance is the mean square less the squared mean, which cancels.",
        native="flow.nn.BatchNorm1d(1)(array([[10000.0], [10002.0]]))",
        portable="tc.batch_norm(array([[10000.0], [10002.0]]), None, None, training=True)",
        right=[[-1], [1]],
    ),
    quirk(
        ops=("batch_norm",),
        when="a second derivative is taken",
        reason="Its gradient has no gradient of its own, so it raises.",
        native=_SECOND_DERIVATIVE.format("flow.nn.BatchNorm1d(1, eps=1.0)(x)"),
        portable=_SECOND_DERIVATIVE.format("tc.batch_norm(x, None, None, training=True, eps=1.0)"),
        right=[[-0.132583], [0.132583]],
    ),
    quirk(
        ops=("rsqrt", "rms_norm"),
        when="a gradient is taken at a float32 above 1e13",
        reason="The cube of the input overflows, and the gradient is 0.",
        native="x = array([1e16], requires_grad=True)\n"
        "flow.autograd.grad(flow.rsqrt(x).sum(), x)[0]",
        portable="x = array([1e16], requires_grad=True)\n"
        "flow.autograd.grad(tc.rsqrt(x).sum(), x)[0]",
        right=[-5e-25],
    ),
]
