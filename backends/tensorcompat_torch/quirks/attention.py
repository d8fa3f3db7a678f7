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
_FAR_BELOW = (
    "x, value = torch.zeros(1, 1, 2, 1), array([[[[2.0], [4.0]]]], requires_grad=True)\n"
    "out = {}.scaled_dot_product_attention(x, x, value, torch.full((2, 2), -1e9))\n"
    "torch.autograd.grad(out.sum(), value)[0].flatten()"
)
_LOST_NAN = (
    "x = torch.ones(1, 1, 2, 1)\n"
    "{}.scaled_dot_product_attention(x * float('nan'), x, x).isnan().all()"
)

QUIRKS = [
    quirk(
        ops=("scaled_dot_product_attention",),
        when="a query is NaN, and there are few keys",
        reason="The fused kernel takes the row for a masked one, and gives zeros.",
        native=_LOST_NAN.format(_NATIVE),
        portable=_LOST_NAN.format(_PORTABLE),
        right=1,
    ),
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
    quirk(
        ops=("scaled_dot_product_attention",),
        when="a gradient is taken, and a row's top score is large, as under a finite mask",
        reason="The fused kernel subtracts a rounded logsumexp, so the weights do not add up to 1.",
        native=_FAR_BELOW.format(_NATIVE),
        portable=_FAR_BELOW.format(_PORTABLE),
        right=[1, 1],
    ),
]
