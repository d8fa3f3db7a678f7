"""Defects in writes in place, which a port's source may make."""

from tensorcompat_oneflow.quirks import quirk

_GRADIENT = "x = array([[1.0, 2]], requires_grad=True)\ny = x * 1\n{}\ny.sum().backward()\nx.grad"

QUIRKS = [
    quirk(
        ops=("setitem",),
        when="a slice comes before an index tensor, as in `x[:, index] = y`",
        reason="Autograd misses the write, so the gradient goes to the old values.",
        native=_GRADIENT.format("y[:, array([0])] = x[:, 1:] * 3"),
        portable=_GRADIENT.format("y = tc.setitem(y, (slice(None), array([0])), x[:, 1:] * 3)"),
        right=[[0, 4]],
    ),
    quirk(
        ops=("setitem",),
        when="a tensor is written to through a view, or by `copy_`",
        reason="Autograd misses the write, so the gradient goes to the old values.",
        native=_GRADIENT.format("y[0].mul_(3)"),
        portable=_GRADIENT.format("y = tc.setitem(y, 0, y[0] * 3)"),
        right=[[3, 3]],
    ),
    quirk(
        ops=("setitem",),
        when="`fill_` or `zero_` writes to a strided view",
        reason="The strides are ignored, so other elements are filled.",
        native="x = array([[1.0, 2], [3, 4]])\nx[:, 0].zero_()\nx",
        portable="tc.setitem(array([[1.0, 2], [3, 4]]), (slice(None), 0), 0.0)",
        right=[[0, 2], [0, 4]],
    ),
    quirk(
        ops=("setitem",),
        when="a gradient passes through `fill_`",
        reason="It is zeroed in place, also for the other tensors that share it.",
        native=_GRADIENT.format("y.fill_(3.0)\ny = y + x"),
        portable=_GRADIENT.format("y = tc.setitem(y, ..., 3.0) + x"),
        right=[[1, 1]],
    ),
    quirk(
        ops=("setitem",),
        when="a tensor that a backward pass needs is written to",
        reason="Nothing is raised, and the gradient is computed from the new values.",
        native=_GRADIENT.format("z = y.square()\ny.add_(1)\ny = z"),
        portable=_GRADIENT.format("z = y.square()\ntc.setitem(y, ..., y + 1)\ny = z"),
        right=[[2, 4]],
    ),
]
