"""Defects in attention."""

from tensorcompat_torch.quirks import quirk

_NATIVE, _PORTABLE = "torch.nn.functional", "tc"
_CAUSAL = (
    "x, value = array([[[[0.0], [0.0]]]]), array([[[[2.0], [4.0]]]])\n"
    "{}.scaled_dot_product_attention(x, x, value, is_causal=True, scale=-1.0).flatten()"
)
_SECOND = (
    "x = array([[[[3.0]]]], requires_grad=True)\n"
    "out = {}.scaled_dot_product_attention(x, x, x)\n"
    "(g,) = torch.autograd.grad((out**2).sum(), x, create_graph=True)\n"
    "torch.autograd.grad(g.sum(), x)[0].flatten()"
)

QUIRKS = [
    quirk(
        ops=("scaled_dot_product_attention",),
        when="it is causal, and the scale is 0 or negative",
        reason="The fused kernel scales the -inf of its mask too, and gives NaN.",
        native=_CAUSAL.format(_NATIVE),
        portable=_CAUSAL.format(_PORTABLE),
        right=[2, 3],
    ),
    quirk(
        ops=("scaled_dot_product_attention",),
        when="a second derivative is taken",
        reason="The fused kernel has none, so it raises.",
        native=_SECOND.format(_NATIVE),
        portable=_SECOND.format(_PORTABLE),
        right=[2],
    ),
]
