"""Wrong first derivatives."""

from tensorcompat_oneflow.quirks import quirk

_GRADIENT = "x = array({}, requires_grad=True)\n{}.sum().backward()\nx.grad"
_MATRICES = "[[[1.0, 2], [3, 4]]] * 2"

QUIRKS = [
    quirk(
        ops=("diagonal",),
        when="the input has more than two axes",
        reason="The gradient goes to other elements.",
        native=_GRADIENT.format(_MATRICES, "flow.diagonal(x, 0, 1, 2)"),
        portable=_GRADIENT.format(_MATRICES, "tc.diagonal(x, 0, 1, 2)"),
        right=[[[1, 0], [0, 1]]] * 2,
    ),
    quirk(
        ops=("prod",),
        when="a factor is 0",
        reason="The product is divided by it, so its gradient is NaN.",
        native=_GRADIENT.format("[0.0, 2, 3]", "flow.prod(x)"),
        portable=_GRADIENT.format("[0.0, 2, 3]", "tc.prod(x)"),
        right=[6, 0, 0],
    ),
    quirk(
        ops=("sum",),
        when="`nansum` leaves out a NaN",
        reason="The NaN still gets a gradient.",
        native=_GRADIENT.format("[np.nan, 2]", "flow.nansum(x)"),
        portable=_GRADIENT.format("[np.nan, 2]", "tc.masked_fill(x, tc.isnan(x), 0)"),
        right=[0, 1],
    ),
]
