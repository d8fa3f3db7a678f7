"""Defects in indexing, cutting and padding."""

from tensorcompat_oneflow.quirks import quirk

_SECOND_DERIVATIVE = (
    "x = array([[[1.0, 2.0, 3.0]]], requires_grad=True)\n"
    "(g,) = flow.autograd.grad(({} ** 2).sum(), x, create_graph=True)\n"
    "flow.autograd.grad(g.sum(), x)[0]"
)
_GRADIENT = "x = array([1.0, 2, 3, 4], requires_grad=True)\nflow.autograd.grad({}.sum(), x)[0]"
_NINE_AXES = "x = array(np.ones((2,) * 9, 'f'))\n{}.contiguous().reshape(-1).sum()"

QUIRKS = [
    quirk(
        ops=("embedding", "index_select", "gather", "scatter_add", "getitem", "setitem"),
        when="an index is out of bounds",
        reason="It gives junk or zeros, or the process dies.",
        native="flow.index_select(array([[1.0], [2.0]]), 0, array([2]))",
        portable="tc.index_select(array([[1.0], [2.0]]), 0, array([2]))",
        right="ArgumentError",
    ),
    quirk(
        ops=("gather",),
        when="a second derivative is taken",
        reason="It raises.",
        native=_SECOND_DERIVATIVE.format("flow.gather(x, 2, array([[[0, 0]]]))"),
        portable=_SECOND_DERIVATIVE.format("tc.gather(x, 2, array([[[0, 0]]]))"),
        right=[[[4, 0, 0]]],
    ),
    quirk(
        ops=("split", "chunk", "unbind"),
        when="a second derivative is taken",
        reason="It raises.",
        native=_SECOND_DERIVATIVE.format("flow.split(x, 2, 2)[0]"),
        portable=_SECOND_DERIVATIVE.format("tc.split(x, 2, 2)[0]"),
        right=[[[2, 2, 0]]],
    ),
    quirk(
        ops=("pad",),
        when="a second derivative of a reflection is taken",
        reason="It raises.",
        native=_SECOND_DERIVATIVE.format("flow.nn.functional.pad(x, (1, 0), 'reflect')"),
        portable=_SECOND_DERIVATIVE.format("tc.pad(x, (1, 0), 'reflect')"),
        right=[[[2, 4, 2]]],
    ),
    quirk(
        ops=("stft",),
        when="a gradient is taken",
        reason="The result is detached.",
        native=_GRADIENT.format("flow.stft(x, 4, center=False, return_complex=False)"),
        portable=_GRADIENT.format("tc.stft(x, 4, center=False)"),
        right=[3, -1, 1, 1],
    ),
    quirk(
        ops=("getitem", "split", "pad"),
        when="there are more than 8 axes",
        reason="The process dies.",
        native=_NINE_AXES.format("flow._C.slice(x, [1] * 9, [2] * 9, [1] * 9, False)"),
        portable=_NINE_AXES.format("tc.getitem(x, (slice(1, 2),) * 9)"),
        right=1,
    ),
    quirk(
        ops=("sum", "mean", "broadcast_to"),
        when="there are 8 axes or more",
        reason="The sum is wrong or the process dies, also in the gradient of a broadcast.",
        native="flow.sum(array(np.arange(256.0).reshape((2,) * 8)))",
        portable="tc.sum(array(np.arange(256.0).reshape((2,) * 8)))",
        right=32640,
    ),
]
