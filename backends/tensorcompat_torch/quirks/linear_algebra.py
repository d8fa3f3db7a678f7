"""Defects in linear algebra and Fourier transforms."""

from tensorcompat_torch.quirks import quirk

_GRADIENT = (
    "x = array([[1.0, 2.0], [2.0, 4.0]], requires_grad=True)\ntorch.autograd.grad({}.det(x), x)[0]"
)
_AFTER_AN_ODD_COUNT = (
    "x = array([1.0, 2.0], requires_grad=True)\n"
    "y = torch.cat([x[:1], {}.flatten()])\n"
    "torch.autograd.grad(y, x, torch.ones(5))[0]"
)
# The only version on which these were run.
_VERSIONS = ("2.13.0",)

QUIRKS = [
    quirk(
        ops=("fft", "ifft", "rfft", "stft"),
        when="the cotangent starts at an odd offset, as after a concatenation",
        reason="The backward pass of view_as_real raises.",
        native=_AFTER_AN_ODD_COUNT.format("torch.view_as_real(torch.fft.rfft(x))"),
        portable=_AFTER_AN_ODD_COUNT.format("tc.rfft(x)"),
        right=[3, 0],
        versions=_VERSIONS,
    ),
    quirk(
        ops=("det",),
        when="a gradient is taken at a singular matrix",
        reason="It is 0, and not the matrix of cofactors.",
        native=_GRADIENT.format("torch"),
        portable=_GRADIENT.format("tc"),
        right=[[4, -2], [-2, 1]],
        versions=_VERSIONS,
    ),
]
