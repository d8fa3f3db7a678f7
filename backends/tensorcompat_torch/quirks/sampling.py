"""Defects in grids, cubic interpolation and deformable convolution."""

import math

from tensorcompat_torch.quirks import quirk

# Interpolation is linear, so its result is the sum of each element times its gradient.
_KEPT_SIZE = (
    "x = array([[[[0.0, 8, 0]]]], requires_grad=True)\n"
    'y = {}.interpolate(x, scale_factor=1.25, mode="bicubic", antialias={})\n'
    "(y.sum() - (torch.autograd.grad(y.sum(), x)[0] * x).sum()).round(decimals=3)"
)
_LARGE_GRID = (
    "theta = torch.zeros(1, 2, 3, requires_grad=True)\n"
    "y = 0.1 * {}.affine_grid(theta, (1, 1, 1000, 1000), False)\n"
    "torch.autograd.grad(y.sum(), theta)[0][0, 0, 2]"
)
_DEFORMED = (
    "import torchvision\n"
    "x, offset = torch.ones(1, 1, 1, 4), array([[[[0.0]], [[{1}]]]], requires_grad=True)\n"
    "y = {0}.deform_conv2d(x, offset, torch.ones(1, 1, 1, 1), stride=4)\n"
)
_SECOND = (
    "torch.autograd.grad(torch.autograd.grad(y**2, offset, create_graph=True)[0].sum(), offset)[0]"
)

QUIRKS = [
    quirk(
        ops=("affine_grid",),
        when="the grid is large",
        reason="The gradient is a running sum in float32, which loses digits.",
        native=_LARGE_GRID.format("torch.nn.functional"),
        portable=_LARGE_GRID.format("tc"),
        right=100_000,
        versions=("2.13.0",),
    ),
    quirk(
        ops=("interpolate",),
        when="a fractional scale factor keeps both sizes in the mode bicubic",
        reason="The backward pass ignores the factor, and the forward pass does not.",
        native=_KEPT_SIZE.format("torch.nn.functional", False),
        portable=_KEPT_SIZE.format("tc", False),
        right=0,
        versions=("2.13.0",),
    ),
    quirk(
        ops=("interpolate",),
        when="a fractional scale factor keeps a size with antialias",
        reason="The forward pass ignores the factor, and the backward pass does not.",
        native=_KEPT_SIZE.format("torch.nn.functional", True),
        portable=_KEPT_SIZE.format("tc", True),
        right=0,
        versions=("2.13.0",),
    ),
    quirk(
        ops=("deform_conv2d",),
        when="an offset is NaN",
        reason="torchvision reads foreign memory, and the process dies.",
        native=_DEFORMED.format("torchvision.ops", "np.nan") + "y",
        portable=_DEFORMED.format("tc", "np.nan") + "y",
        right=[[[[math.nan]]]],
        versions=("2.13.0",),
    ),
    quirk(
        ops=("deform_conv2d",),
        when="a second derivative is taken",
        reason="torchvision's gradient has no gradient of its own, so it raises.",
        native=_DEFORMED.format("torchvision.ops", 0.5) + _SECOND,
        portable=_DEFORMED.format("tc", 0.5) + _SECOND,
        right=[[[[2]], [[0]]]],
        versions=("2.13.0",),
    ),
]
