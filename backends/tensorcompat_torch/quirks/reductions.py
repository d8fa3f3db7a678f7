"""Defects in reductions and softmax."""

from tensorcompat_torch.quirks import quirk


def _gradient(values: str, out: str) -> str:
    return f"x = array({values}, requires_grad=True)\ntorch.autograd.grad({out}, x)[0]"


QUIRKS = [
    quirk(
        ops=("prod",),
        when="the product underflows",
        reason="The gradient is the product divided by each factor, and so is 0.",
        native=_gradient("[1e-30, 1e-30]", "torch.prod(x)"),
        portable=_gradient("[1e-30, 1e-30]", "tc.prod(x)"),
        right=[1e-30, 1e-30],
    ),
    quirk(
        ops=("var", "std"),
        when="the mean is much larger than the spread",
        reason="The gradient subtracts a rounded mean.",
        native=_gradient("[2.0**23, 2.0**23 + 1]", "torch.var(x)"),
        portable=_gradient("[2.0**23, 2.0**23 + 1]", "tc.var(x)"),
        right=[-1, 1],
    ),
    quirk(
        ops=("vector_norm",),
        when="a second derivative is taken where a value is 0",
        reason="It is NaN.",
        native="x = array([0.0, 2.0], requires_grad=True)\n"
        "(g,) = torch.autograd.grad(torch.linalg.vector_norm(x, 1.5), x, create_graph=True)\n"
        "torch.autograd.grad(g[1], x)[0] + 1",
        portable="slope = tc.grad(lambda x: tc.vector_norm(x, 1.5))\n"
        "tc.grad(lambda x: slope(x)[1])(array([0.0, 2.0])) + 1",
        right=[1, 1],
    ),
    quirk(
        ops=("softmax", "log_softmax", "cross_entropy", "vector_norm"),
        when="the axis is long, on the CPU",
        reason="A running sum in float32 loses digits.",
        native="x = torch.full((10**6, 2), -1.0)\nx[0] = 0\ntorch.softmax(x, 0).sum(0)",
        portable="x = torch.full((10**6, 2), -1.0)\nx[0] = 0\ntc.softmax(x, 0).sum(0)",
        right=[1, 1],
    ),
]
