"""Defects in pooling and interpolation."""

from tensorcompat_oneflow.quirks import quirk

_SECOND_DERIVATIVE = (
    "x = array([[[[1.0, 2]]]], requires_grad=True)\n"
    'y = {}.interpolate(x, (1, 4), mode="bilinear")\n'
    "(g,) = flow.autograd.grad((y**2).sum(), x, create_graph=True)\n"
    "flow.autograd.grad(g.sum(), x)[0]"
)
_LONG_AXIS = "{}.adaptive_avg_pool1d(array([[[0.0, 1.0] * 2500]]), 4999)[0, 0, -1]"

QUIRKS = [
    quirk(
        ops=("adaptive_avg_pool1d", "adaptive_avg_pool2d"),
        when="the length of an axis times its output size exceeds 2**24",
        reason="The windows are found in float32, so some are off by one element.",
        native=_LONG_AXIS.format("flow.nn.functional"),
        portable=_LONG_AXIS.format("tc"),
        right=0.5,
    ),
    quirk(
        ops=("max_pool1d", "max_pool2d", "avg_pool1d", "avg_pool2d"),
        when="the input has no batch axis",
        reason="The process dies.",
        native="flow.nn.functional.max_pool2d(array([[[1.0, 2], [4, 3]]]), 2)",
        portable="tc.max_pool2d(array([[[1.0, 2], [4, 3]]]), 2)",
        right=[[[4]]],
    ),
    quirk(
        ops=("max_pool1d", "max_pool2d"),
        when="a window of one element has a dilation near 2**31",
        reason="The process dies.",
        native="flow._C.max_pool1d(array([[[1.0, 2]]]), [1], [1], [0], [2**31 - 1], True)[0]",
        portable="tc.max_pool1d(array([[[1.0, 2]]]), 1, dilation=2**31 - 1)",
        right=[[[1, 2]]],
    ),
    quirk(
        ops=("interpolate",),
        when="a second derivative is taken",
        reason="The gradient has no gradient of its own, so it raises.",
        native=_SECOND_DERIVATIVE.format("flow.nn.functional"),
        portable=_SECOND_DERIVATIVE.format("tc"),
        right=[[[[4, 4]]]],
    ),
    quirk(
        ops=("roi_align",),
        when="the input is on the CPU",
        reason="There is no kernel.",
        native="boxes = array([[0.0, 0, 0, 1, 1]])\n"
        "flow.roi_align(flow.ones(1, 1, 2, 2), boxes, 1.0, 1, 1, 2, False)",
        portable="tc.roi_align(flow.ones(1, 1, 2, 2), array([[0.0, 0, 0, 1, 1]]), 1, 1.0, 2)",
        right=[[[[1]]]],
    ),
    quirk(
        ops=("avg_pool1d", "avg_pool2d"),
        when="the window is long",
        reason="A running sum in float32 loses digits.",
        native="x = array(np.full((1, 1, 1000, 1000), 0.1, 'f'))\n"
        "flow.nn.functional.avg_pool2d(x, 1000)",
        portable="x = array(np.full((1, 1, 1000, 1000), 0.1, 'f'))\ntc.avg_pool2d(x, 1000)",
        right=[[[[0.1]]]],
    ),
]
