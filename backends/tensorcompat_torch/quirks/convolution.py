"""Defects in convolutions."""

from tensorcompat_torch.quirks import quirk

_PERMUTED = (
    "weight = torch.ones(2, 2, 1, dtype=torch.float64, requires_grad=True)\n"
    "x = torch.ones(1, 2, 1, dtype=torch.float64).mT\n"
    "y = {}.conv_transpose1d(x, weight.permute(2, 1, 0), None, 2)\n"
    "torch.autograd.grad(y.sum(), weight)[0].flatten()"
)

QUIRKS = [
    quirk(
        ops=("conv_transpose1d", "conv_transpose2d"),
        when="a gradient is taken, and a permuted operand has an axis of size 1",
        reason="The backward pass mistakes the memory layout, and raises.",
        native=_PERMUTED.format("torch"),
        portable=_PERMUTED.format("tc"),
        right=[2, 2, 2, 2],
    ),
    quirk(
        ops=("conv1d", "conv2d"),
        when="the input is on the CPU and the weight on the meta device",
        reason="It returns uninitialised memory.",
        native='torch.conv1d(torch.ones(1, 1, 2), torch.ones(1, 1, 2, device="meta"))',
        portable='tc.conv1d(torch.ones(1, 1, 2), torch.ones(1, 1, 2, device="meta"))',
        right="ArgumentError",
    ),
    quirk(
        ops=("conv_transpose1d", "conv_transpose2d"),
        when="a third derivative is taken with output_padding",
        reason="The second derivative passes it to a plain convolution, whose gradient raises.",
        native="x = array([[[1.0]]], requires_grad=True)\n"
        "y = torch.conv_transpose1d(x, x, None, 2, 0, 1) ** 2\n"
        "for _ in range(3): (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)\n"
        "y",
        portable="f = lambda x: tc.conv_transpose1d(x, x, None, 2, 0, 1) ** 2\n"
        "derivative = lambda f: tc.grad(lambda x: f(x).sum())\n"
        "derivative(derivative(derivative(f)))(array([[[1.0]]]))",
        right=[[[24]]],
    ),
]
