"""Defects in reductions and softmax."""

from tensorcompat_torch.quirks import quirk


def _gradient(values: str, out: str) -> str:
    return f"x = array({values}, requires_grad=True)\ntorch.autograd.grad({out}, x)[0]"


_SMOOTHED = (
    "x = torch.zeros(1, 16000, dtype=torch.float64, requires_grad=True)\n"
    "loss = {}.cross_entropy(x, array([0]), label_smoothing=1.0)\n"
    "torch.autograd.grad(loss, x)[0].abs().max() * 16000 > 7e-15"
)
_SMOOTHED_FLOAT32 = (
    "x = torch.zeros(1, 16000, requires_grad=True)\n"
    "loss = {}.cross_entropy(x, array([0]), label_smoothing=0.3)\n"
    "abs(torch.autograd.grad(loss, x)[0][0, 1].item() * 16000 - 0.7) > 4e-6"
)
_THIN_PRODUCT = (
    "x = torch.full((1, 10**7), 0.1)\nabs({}.matmul(x, torch.ones(10**7, 1))[0, 0] - 1e6) > 20"
)
_WEIGHTED = "{}.binary_cross_entropy_with_logits(x, array([0.5]), pos_weight=array([1e9]))"
_MAGNIFIED = "{}.binary_cross_entropy_with_logits(array([-20.0]), array([0.0]), array([1e9]))"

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
    quirk(
        ops=("cross_entropy",),
        when="a float64 gradient is taken with label smoothing, and the class axis is long",
        reason="A running sum of equal terms loses digits.",
        native=_SMOOTHED.format("torch.nn.functional"),
        portable=_SMOOTHED.format("tc"),
        right=0,
    ),
    quirk(
        ops=("cross_entropy", "log_softmax"),
        when="a float32 gradient has equal cotangents, as with smoothing, and the axis is long",
        reason="A running sum of equal terms loses digits.",
        native=_SMOOTHED_FLOAT32.format("torch.nn.functional"),
        portable=_SMOOTHED_FLOAT32.format("tc"),
        right=0,
    ),
    quirk(
        ops=("vector_norm",),
        when="the order is high",
        reason="The powers overflow or vanish, though the norm is in range.",
        native="torch.linalg.vector_norm(array([3.0, -4.0]), 200)",
        portable="tc.vector_norm(array([3.0, -4.0]), 200)",
        right=4,
    ),
    quirk(
        ops=("cross_entropy",),
        when="a third derivative is taken of a permuted input with more than two axes",
        reason="It raises, for want of a contiguous gradient.",
        native="x, c = torch.zeros(2, 2, 2, requires_grad=True), array(1.0, requires_grad=True)\n"
        "loss = torch.nn.functional.cross_entropy(x.permute(2, 1, 0), array([[0, 0], [0, 0]]))\n"
        "(g,) = torch.autograd.grad(loss, x, c, create_graph=True)\n"
        "(slope,) = torch.autograd.grad(g, c, torch.ones_like(x), create_graph=True)\n"
        "torch.autograd.grad(slope, x)[0].sum() + 1",
        portable="f = lambda x: tc.cross_entropy(x.permute(2, 1, 0), array([[0, 0], [0, 0]]))\n"
        "slope = lambda x: tc.jvp(f, (x,), (torch.ones_like(x),))[1]\n"
        "tc.grad(slope)(torch.zeros(2, 2, 2)).sum() + 1",
        right=1,
    ),
    quirk(
        ops=("logsumexp",),
        when="a gradient is taken, and the mean is much larger than the spread",
        reason="It subtracts the rounded result, and so does not add up to 1.",
        native=_gradient("[2.0**23, 2.0**23]", "torch.logsumexp(x, 0)"),
        portable=_gradient("[2.0**23, 2.0**23]", "tc.logsumexp(x, 0)"),
        right=[0.5, 0.5],
    ),
    quirk(
        ops=("cumsum",),
        when="a float64 axis is long",
        reason="A running sum loses digits.",
        native="x = torch.full((10**6,), 0.1, dtype=torch.float64)\n"
        "abs(torch.cumsum(x, 0)[-1] - 1e5) > 1e-8",
        portable="x = torch.full((10**6,), 0.1, dtype=torch.float64)\n"
        "abs(tc.cumsum(x, 0)[-1] - 1e5) > 1e-8",
        right=0,
    ),
    quirk(
        ops=("matmul", "linear", "einsum"),
        when="one axis is long and another is short, on the CPU",
        reason="A running sum loses digits.",
        native=_THIN_PRODUCT.format("torch"),
        portable=_THIN_PRODUCT.format("tc"),
        right=0,
    ),
    quirk(
        ops=("binary_cross_entropy_with_logits",),
        when="a gradient is taken under a large pos_weight",
        reason="Two terms of that size cancel.",
        native=_gradient("[50.0]", _WEIGHTED.format("torch.nn.functional")),
        portable=_gradient("[50.0]", _WEIGHTED.format("tc")),
        right=[0.5],
        versions=("2.8.0", "2.13.0", "2.14.1"),
    ),
    quirk(
        ops=("binary_cross_entropy_with_logits",),
        when="a low logit with a low target has a large weight",
        reason="Two terms of the logit's size cancel.",
        native=_MAGNIFIED.format("torch.nn.functional"),
        portable=_MAGNIFIED.format("tc"),
        right=2.0611536,
    ),
]
