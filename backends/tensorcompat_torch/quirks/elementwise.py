"""Defects in elementwise functions, and in those that make tensors."""

from tensorcompat_torch.quirks import quirk

QUIRKS = [
    quirk(
        ops=("floor_divide", "remainder"),
        when="a gradient is taken",
        reason="It raises, for remainder only with a number first.",
        native="x = array([7.0], requires_grad=True)\n"
        "(torch.floor_divide(x, 2)).sum().backward()\n"
        "x.grad",
        portable="x = array([7.0], requires_grad=True)\n"
        "(tc.floor_divide(x, 2)).sum().backward()\n"
        "x.grad",
        right=[0],
    ),
    quirk(
        ops=("hardsigmoid",),
        when="a second derivative is taken",
        reason="It raises.",
        native="x = array([1.0], requires_grad=True)\n"
        "y = torch.nn.functional.hardsigmoid(x) * x\n"
        "(g,) = torch.autograd.grad(y.sum(), x, create_graph=True)\n"
        "torch.autograd.grad(g.sum(), x)[0]",
        portable="x = array([1.0], requires_grad=True)\n"
        "y = tc.hardsigmoid(x) * x\n"
        "(g,) = torch.autograd.grad(y.sum(), x, create_graph=True)\n"
        "torch.autograd.grad(g.sum(), x)[0]",
        right=[1 / 3],
    ),
    quirk(
        ops=("pow",),
        when="the exponent is a tensor of 0",
        reason="The mixed second derivative is dropped.",
        native="x = array([2.0], requires_grad=True)\n"
        "e = array([0.0], requires_grad=True)\n"
        "(g,) = torch.autograd.grad(torch.pow(x, e).sum(), x, create_graph=True)\n"
        "torch.autograd.grad(g.sum(), e)[0]",
        portable="x = array([2.0], requires_grad=True)\n"
        "e = array([0.0], requires_grad=True)\n"
        "(g,) = torch.autograd.grad(tc.pow(x, e).sum(), x, create_graph=True)\n"
        "torch.autograd.grad(g.sum(), e)[0]",
        right=[0.5],
    ),
    quirk(
        ops=("pow",),
        when="the base is 0, and the exponent is a tensor of 0",
        reason="The second derivative is NaN, as for the constant term of a polynomial at 0.",
        native="x = array([0.0], requires_grad=True)\n"
        "y = torch.pow(x, array([0.0, 1.0, 2.0]))\n"
        "(g,) = torch.autograd.grad(y.sum(), x, create_graph=True)\n"
        "torch.autograd.grad(g.sum(), x)[0]",
        portable="x = array([0.0], requires_grad=True)\n"
        "y = tc.pow(x, array([0.0, 1.0, 2.0]))\n"
        "(g,) = torch.autograd.grad(y.sum(), x, create_graph=True)\n"
        "torch.autograd.grad(g.sum(), x)[0]",
        right=[2.0],
    ),
    quirk(
        ops=("softplus",),
        when="the threshold is high",
        reason="The exponential overflows.",
        native="torch.nn.functional.softplus(array([100.0]), 1, 200)",
        portable="tc.softplus(array([100.0]), 1, 200)",
        right=[100],
    ),
    quirk(
        ops=("round",),
        when="a large value is rounded to many decimals",
        reason="Scaling it overflows.",
        native="torch.round(array([1e30]), decimals=20)",
        portable="tc.round(array([1e30]), decimals=20)",
        right=[1e30],
    ),
    quirk(
        ops=("linspace",),
        when="the dtype is an integer type",
        reason="The values are spaced in floats, so some are one too low.",
        native="torch.linspace(0, 14, 51, dtype=torch.int64)[25]",
        portable='tc.linspace(0, 14, 51, dtype="int64", backend="torch")[25]',
        right=7,
    ),
    quirk(
        ops=("linspace",),
        when="the ends are further apart than the largest number",
        reason="The step overflows, and gives NaN.",
        native="torch.linspace(-3e38, 3e38, 3) / 1e38",
        portable='tc.linspace(-3e38, 3e38, 3, backend="torch") / 1e38',
        right=[-3, 0, 3],
    ),
    quirk(
        ops=("full", "masked_fill", "clamp"),
        when="a number is beyond the range of the dtype",
        reason="It raises, where a cast gives infinity.",
        native="torch.clamp(array([1.0]), max=1e300)",
        portable="tc.clamp(array([1.0]), max=1e300)",
        right=[1],
    ),
    quirk(
        ops=("clamp",),
        when="a gradient is taken, and two tensor bounds differ in shape",
        reason="It raises.",
        native="x = array([1.0], requires_grad=True)\n"
        "torch.autograd.grad(torch.clamp(array([0.0]), x, array([[2.0], [3.0]])).sum(), x)[0]",
        portable="x = array([1.0], requires_grad=True)\n"
        "torch.autograd.grad(tc.clamp(array([0.0]), x, array([[2.0], [3.0]])).sum(), x)[0]",
        right=[2],
        versions=("2.8.0", "2.13.0"),
    ),
    quirk(
        ops=("clamp",),
        when="an element lies on a bound, from 2.14",
        reason="It gets no gradient, or half where the bound is a tensor.",
        native="x = array([0.0], requires_grad=True)\n"
        "torch.autograd.grad(x.clamp(0, 1) + x.clamp(array([0.0])), x)[0]",
        portable="x = array([0.0], requires_grad=True)\n"
        "torch.autograd.grad(tc.clamp(x, 0, 1) + tc.clamp(x, array([0.0])), x)[0]",
        right=[2],
        versions=("2.14.1", "2.16.0"),
    ),
    quirk(
        ops=("sinh", "cosh"),
        when="the result is near the largest number, on the CPU",
        reason="The vectorised kernel overflows first.",
        native="torch.cosh(torch.full((64,), 89.25))[0] / 1e38",
        portable="tc.cosh(torch.full((64,), 89.25))[0] / 1e38",
        right=2.8823885,
        versions=("2.8.0", "2.13.0"),
    ),
    quirk(
        ops=("gelu",),
        when="a second derivative is taken at values near 1e30",
        reason="The square of the input overflows, and gives NaN.",
        native="x = array(-1e30, requires_grad=True)\n"
        "(g,) = torch.autograd.grad(torch.nn.functional.gelu(x), x, create_graph=True)\n"
        "torch.autograd.grad(g, x)[0]",
        portable="tc.grad(tc.grad(tc.gelu))(array(-1e30))",
        right=0,
    ),
]
