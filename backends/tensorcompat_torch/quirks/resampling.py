"""Defects in pooling and interpolation."""

from tensorcompat_torch.quirks import quirk

_INVERTED = (
    "import torchvision\n"
    "{}.roi_align(torch.ones(1, 1, 4, 4), array([[0.0, 3, 0, 1, 2]]), 1, aligned=True)"
)
_SNAPPED = (
    "x = torch.arange(160_001, dtype=torch.float64)[None, None] % 2\n"
    'y = {}.interpolate(x, 160_000, mode="linear", align_corners=True)\n'
    "1000 * y[0, 0, -103]"
)
_TIED = (
    "x = torch.arange(164, dtype=torch.float64)[None, None].requires_grad_()\n"
    "y = {}.interpolate(x, 282)\n"
    "y.sum() - (torch.autograd.grad(y.sum(), x)[0] * x).sum()"
)

QUIRKS = [
    quirk(
        ops=("interpolate",),
        when="two elements are equally near, in float64",
        reason="The gradient can go to the one that was not read.",
        native=_TIED.format("torch.nn.functional"),
        portable=_TIED.format("tc"),
        right=0,
    ),
    quirk(
        ops=("max_pool1d", "max_pool2d"),
        when="a dilated window holds only padding",
        reason="Its index lies outside the input, and the backward pass writes there.",
        native="torch.max_pool1d_with_indices(array([[1.0, 2]]), 2, 1, 1, 3)[1]",
        portable="tc.max_pool1d(array([[1.0, 2]]), 2, 1, 1, 3, return_indices=True)[1]",
        right="ArgumentError",
    ),
    quirk(
        ops=("interpolate",),
        when="antialias gives a result of one column",
        reason="Every row gets the value of the first.",
        native="x = array([[[[0.0], [4]]]])\n"
        'torch.nn.functional.interpolate(x, (4, 1), mode="bilinear", antialias=True).flatten()',
        portable="x = array([[[[0.0], [4]]]])\n"
        'tc.interpolate(x, (4, 1), mode="bilinear", antialias=True).flatten()',
        right=[0, 1, 3, 4],
        versions=("2.8.0", "2.13.0", "2.14.1"),
    ),
    quirk(
        ops=("interpolate",),
        when="a fractional scale factor keeps or doubles a size in the mode nearest",
        reason="The backward pass ignores the factor, so other elements get the gradient.",
        native="x = array([[[1.0, 2, 3]]], requires_grad=True)\n"
        "torch.autograd.grad(torch.nn.functional.interpolate(x, scale_factor=1.3).sum(), x)[0]",
        portable="x = array([[[1.0, 2, 3]]], requires_grad=True)\n"
        "torch.autograd.grad(tc.interpolate(x, scale_factor=1.3).sum(), x)[0]",
        right=[[[2, 1, 0]]],
    ),
    quirk(
        ops=("interpolate",),
        when="a long axis is resized linearly in float64",
        reason="The element is found in float32, so a position just below one snaps to it.",
        native=_SNAPPED.format("torch.nn.functional"),
        portable=_SNAPPED.format("tc"),
        right=1000 * 102 / 159_999,
    ),
    quirk(
        ops=("roi_align",),
        when="an aligned box is inverted along one axis",
        reason="torchvision asks for a negative number of samples, and raises.",
        native=_INVERTED.format("torchvision.ops"),
        portable=_INVERTED.format("tc"),
        right=[[[[0]]]],
    ),
    quirk(
        ops=("avg_pool1d", "avg_pool2d"),
        when="the window is long",
        reason="A running sum in float32 loses digits.",
        native="x = array(np.full((1, 1, 1000, 1000), 0.1, 'f'))\n"
        "torch.nn.functional.avg_pool2d(x, 1000)",
        portable="x = array(np.full((1, 1, 1000, 1000), 0.1, 'f'))\ntc.avg_pool2d(x, 1000)",
        right=[[[[0.1]]]],
    ),
]
