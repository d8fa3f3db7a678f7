"""Defects in normalisations."""

from tensorcompat_torch.quirks import quirk

_WITH_ONLY_A_BIAS = (
    "x, b = array([1.0, -1.0]), array([0.0, 0.0], requires_grad=True)\n"
    "out = {}.layer_norm(x.requires_grad_(), (2,), None, b, 1.0)\n"
    "(g,) = torch.autograd.grad((out**2).sum(), b, create_graph=True)\n"
    "torch.autograd.grad(g[0], b)[0]"
)

_PERMUTED = (
    "x = array([[[[0.0], [1.0]]], [[[2.0], [3.0]]]], requires_grad=True)\n"
    "out = {}.batch_norm(x.permute(3, 2, 1, 0), None, None, training=True, eps=3.0)\n"
    "torch.autograd.grad(out, x, array([[[[1.0, 2.0]], [[0.0, 4.0]]]]))[0].flatten()"
)

_PERMUTED_COTANGENT = (
    "x = torch.zeros(1, 2, 1, 2, requires_grad=True)\n"
    "out = {}.batch_norm(x, torch.zeros(2), torch.ones(2), eps=3.0).permute(3, 2, 1, 0)\n"
    "torch.autograd.grad(out, x, array([[[[2.0], [4.0]]], [[[6.0], [8.0]]]]))[0].flatten()"
)
_LONG = (
    "x = torch.full((10**6, 1, 2), 0.1, dtype=torch.float64)\n"
    "{}.batch_norm(x, None, None, training=True, eps=1.0).abs().max() > 1e-15"
)
_LONG_MATRIX = (
    "x = torch.full((10**5, 8), 0.1)\n"
    "{}.batch_norm(x, None, None, training=True).abs().max() > 1e-4"
)
_CHANNELS_LAST = (
    "x = (10000 + torch.arange(64) // 2 % 2).float().reshape(1, 4, 8, 2).permute(0, 3, 1, 2)\n"
    "{}.group_norm(x, 1, eps=1e-12).abs().max()"
)
_ONLY_THE_WEIGHT = (
    "x = array([[[[1.0, 3.0], [3.0, 1.0]]]]).permute(0, 3, 1, 2)\n"
    "weight = array([1.0, 1.0], requires_grad=True)\n"
    "torch.autograd.grad({}.group_norm(x, 1, weight, eps=3.0), weight, x)[0]"
)
_PAIRS = (
    "x = array([[10000.0, 10000.7]], requires_grad=True)\n"
    "torch.autograd.grad({}.group_norm(x, 1), x, array([[0.3, 1.1]]))[0].abs().max() > 2e-4"
)
_LONG_GROUP = (
    "x = (10000 + torch.arange(2**20) % 2).float().reshape(1, 1, -1).requires_grad_()\n"
    "(g,) = torch.autograd.grad({}, x, torch.full_like(x, 0.1))\n"
    "g.abs().max() > 1e-3"
)
_LARGE = (
    "x = array([4e9, -3e9], requires_grad=True)\n"
    "out = {}.rms_norm(x, (2,), array([5e9, 1e9]))\n"
    "(g,) = torch.autograd.grad((out**2).sum(), x, create_graph=True)\n"
    "torch.autograd.grad(g[0], x)[0].isfinite().all()"
)
_INFINITE = "{}.group_norm(array([[[1.0, 3.0]]]), 1, array([float('inf')])).isnan().any()"

QUIRKS = [
    quirk(
        ops=("batch_norm",),
        when="the input is permuted and has axes of size 1",
        reason="The backward pass mistakes the memory layout, and the gradient is wrong.",
        native=_PERMUTED.format("torch.nn.functional"),
        portable=_PERMUTED.format("tc"),
        right=[-0.1875, -0.75, 0.1875, 0.75],
    ),
    quirk(
        ops=("layer_norm",),
        when="a second derivative is taken, with a bias and no weight",
        reason="The terms that pass through the gradient of the bias are dropped.",
        native=_WITH_ONLY_A_BIAS.format("torch"),
        portable=_WITH_ONLY_A_BIAS.format("tc"),
        right=[2, 0],
    ),
    quirk(
        ops=("layer_norm", "batch_norm", "group_norm", "instance_norm"),
        when="a third derivative is taken",
        reason="The mean and the variance are taken for constants.",
        native="t = array(1.0, requires_grad=True)\n"
        "out = torch.layer_norm(t * array([1.0, -1.0]), (2,), eps=1.0)[0]\n"
        "for _ in range(3): (out,) = torch.autograd.grad(out, t, create_graph=True)\n"
        "out",
        portable="f = lambda t: tc.layer_norm(t * array([1.0, -1.0]), (2,), eps=1.0)[0]\n"
        "tc.grad(tc.grad(tc.grad(f)))(array(1.0))",
        right=0.795495,
    ),
    quirk(
        ops=("batch_norm", "instance_norm"),
        when="the result is permuted and has axes of size 1",
        reason="The backward pass mistakes the cotangent's layout, and the gradient is wrong.",
        native=_PERMUTED_COTANGENT.format("torch.nn.functional"),
        portable=_PERMUTED_COTANGENT.format("tc"),
        right=[1, 3, 2, 4],
    ),
    quirk(
        ops=("batch_norm",),
        when="a float64 channel is long, on the CPU",
        reason="A running sum loses digits.",
        native=_LONG.format("torch.nn.functional"),
        portable=_LONG.format("tc"),
        right=0,
    ),
    quirk(
        ops=("batch_norm",),
        when="the input is a long matrix, or has its channels last, on the CPU",
        reason="A running sum loses digits.",
        native=_LONG_MATRIX.format("torch.nn.functional"),
        portable=_LONG_MATRIX.format("tc"),
        right=0,
    ),
    quirk(
        ops=("group_norm",),
        when="the channels are last, and the mean is much larger than the spread, on the CPU",
        reason="The variance is the mean square less the squared mean, which cancels.",
        native=_CHANNELS_LAST.format("torch.nn.functional"),
        portable=_CHANNELS_LAST.format("tc"),
        right=1,
    ),
    quirk(
        ops=("group_norm",),
        when="the channels are last, and the input needs no gradient, on the CPU",
        reason="The weight's gradient ends the process.",
        native=_ONLY_THE_WEIGHT.format("torch.nn.functional"),
        portable=_ONLY_THE_WEIGHT.format("tc"),
        right=[1, 1],
        versions=("2.8.0", "2.13.0"),
    ),
    quirk(
        ops=("group_norm", "instance_norm"),
        when="a group has two elements, and the mean is much larger than the spread",
        reason="Rounding errors swamp the derivatives, which are nearly 0.",
        native=_PAIRS.format("torch.nn.functional"),
        portable=_PAIRS.format("tc"),
        right=0,
    ),
    quirk(
        ops=("group_norm", "instance_norm", "layer_norm"),
        when="a group is long, and the mean is much larger than the spread, on the CPU",
        reason="The gradient keeps running sums of values that are not centred, and loses digits.",
        native=_LONG_GROUP.format("torch.group_norm(x, 1)"),
        portable=_LONG_GROUP.format("tc.group_norm(x, 1)"),
        right=0,
    ),
    quirk(
        ops=("rms_norm",),
        when="a second derivative is taken at values near 1e9, on the CPU",
        reason="A partial product overflows, though the derivative is of ordinary size.",
        native=_LARGE.format("torch"),
        portable=_LARGE.format("tc"),
        right=1,
    ),
    quirk(
        ops=("group_norm", "instance_norm", "batch_norm"),
        when="a value is infinite in the weight or the running mean, on the CPU",
        reason="They are folded into a scale and a shift, so an infinite result becomes NaN.",
        native=_INFINITE.format("torch"),
        portable=_INFINITE.format("tc"),
        right=0,
    ),
]
