"""Defects in linear algebra and Fourier transforms."""

from tensorcompat_torch.quirks import quirk

_GRADIENT = (
    "x = array([[1.0, 2.0], [2.0, 4.0]], requires_grad=True)\ntorch.autograd.grad({}.det(x), x)[0]"
)

QUIRKS = [
    quirk(
        ops=("det",),
        when="a gradient is taken at a singular matrix",
        reason="It is 0, and not the matrix of cofactors.",
        native=_GRADIENT.format("torch"),
        portable=_GRADIENT.format("tc"),
        right=[[4, -2], [-2, 1]],
        # The only version on which this was run.
        versions=("2.13.0",),
    ),
]
