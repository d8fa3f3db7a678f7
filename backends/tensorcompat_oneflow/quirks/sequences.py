"""Defects in dropout and recurrent networks."""

from tensorcompat_oneflow.quirks import quirk

_SCALE = "({}.dropout(array([0.7] * 99, 'float64'), 0.3).max() - 1).abs() > 1e-12"
_REPLAY = (
    "import oneflow.utils.checkpoint\n"
    "x = array([1.0] * 99, requires_grad=True)\n"
    "y = {}(lambda x: flow.nn.functional.dropout(x) ** 2, x)\n"
    "y.sum().backward()\n"
    "(x.grad - 2 * y).abs().max()"
)
_SECOND = (
    "h, x = array([[[1.0]]], requires_grad=True), array([[[1.0]]])\n"
    "weights = [array([[0.0]] * 3), array([[0.0]] * 3)]\n"
    "(g,) = flow.autograd.grad(({}[0] ** 2).sum(), h, create_graph=True)\n"
    "flow.autograd.grad(g.sum(), h)[0].flatten()"
)

QUIRKS = [
    quirk(
        ops=("dropout",),
        when="the input is float64",
        reason="The scale is rounded to float32.",
        native=_SCALE.format("flow.nn.functional"),
        portable=_SCALE.format("tc"),
        right=0,
    ),
    quirk(
        ops=("dropout",),
        when="it runs inside a checkpoint",
        reason="The backward pass draws another mask.",
        native=_REPLAY.format("flow.utils.checkpoint.checkpoint"),
        portable=_REPLAY.format("tc.recompute"),
        right=0,
    ),
    quirk(
        ops=("gru", "lstm"),
        when="a second derivative is taken",
        reason="The gradient of the split into gates has no gradient of its own, so it raises.",
        native=_SECOND.format("flow._C.gru(x, h, weights, False, 1, 0.0, True, False, False)"),
        portable=_SECOND.format("tc.gru(x, h, weights)"),
        right=[0.5],
    ),
]
