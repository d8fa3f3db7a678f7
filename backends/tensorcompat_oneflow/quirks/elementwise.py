"""Defects in elementwise functions, and in those that make tensors."""

from math import inf, nan

from tensorcompat_oneflow.quirks import quirk

QUIRKS = [
    quirk(
        ops=("floor_divide", "div"),
        when="an integer quotient is negative",
        reason="It is cut towards zero.",
        native="array([-7]) // 2",
        portable="tc.floor_divide(array([-7]), 2)",
        right=[-4],
    ),
    quirk(
        ops=("remainder",),
        when="the operands differ in sign",
        reason="`%` gives the sign of the dividend.",
        native="array([-7]) % 3",
        portable="tc.remainder(array([-7]), 3)",
        right=[2],
    ),
    quirk(
        ops=("floor_divide", "div", "remainder"),
        when="an integer is divided by 0",
        reason="The process dies.",
        native="array([7]) // array([0])",
        portable="tc.floor_divide(array([7]), array([0]))",
        right="ArgumentError",
    ),
    quirk(
        ops=("floor_divide", "div"),
        when="an integer quotient is above 2**53",
        reason="It passes through float64, and is rounded.",
        native="flow.floor_divide(array([2**55 + 1]), array([1])) - 2**55",
        portable="tc.floor_divide(array([2**55 + 1]), array([1])) - 2**55",
        right=[1],
    ),
    quirk(
        ops=("pow",),
        when="an integer power is above 2**53",
        reason="It is computed in floats, and is rounded.",
        native="flow.pow(array([3]), 39) - (3**39 - 1)",
        portable="tc.pow(array([3]), 39) - (3**39 - 1)",
        right=[1],
    ),
    quirk(
        ops=("neg", "sign", "square"),
        when="the input is an integer tensor",
        reason="The result is float32, and is rounded.",
        native="flow.negative(array([2**24 + 1])) + 2**24",
        portable="tc.neg(array([2**24 + 1])) + 2**24",
        right=[-1],
    ),
    quirk(
        ops=("pow",),
        when="the base and the exponent are 0",
        reason="The gradient is NaN.",
        native="x = array([0.0], requires_grad=True)\n(flow.pow(x, 0.0)).sum().backward()\nx.grad",
        portable="x = array([0.0], requires_grad=True)\n(tc.pow(x, 0.0)).sum().backward()\nx.grad",
        right=[0],
    ),
    quirk(
        ops=("div", "mul", "full"),
        when="one call has the number 0.0, and another -0.0",
        reason="The one that came first stands for both.",
        native="array([1.0]) / 0.0\narray([1.0]) / -0.0",
        portable="tc.div(array([1.0]), 0.0)\ntc.div(array([1.0]), -0.0)",
        right=[-inf],
    ),
    quirk(
        ops=("reciprocal", "atan2"),
        when="a gradient passes through the reciprocal of a float32 above 1e19",
        reason="The square of the input overflows, and the gradient is 0.",
        native="x = array([1e20], requires_grad=True)\n"
        "flow.autograd.grad(flow.reciprocal(x).sum() * 1e20, x)[0] * 1e20",
        portable="x = array([1e20], requires_grad=True)\n"
        "flow.autograd.grad(tc.reciprocal(x).sum() * 1e20, x)[0] * 1e20",
        right=[-1],
    ),
    quirk(
        ops=("div",),
        when="a large quotient has a large cotangent, and the divisor needs a second derivative",
        reason="Their product overflows before it is divided, and the derivative is infinite.",
        native="b = array([1e10], requires_grad=True)\n"
        "(slope,) = flow.autograd.grad(array([1e30]) / b, b, array([1e20]), create_graph=True)\n"
        "flow.autograd.grad(slope.sum(), b)[0] / 1e20",
        portable="b = array([1e10], requires_grad=True)\n"
        "out = tc.div(array([1e30]), b)\n"
        "(slope,) = flow.autograd.grad(out, b, array([1e20]), create_graph=True)\n"
        "flow.autograd.grad(slope.sum(), b)[0] / 1e20",
        right=[2],
    ),
    quirk(
        ops=("add",),
        when="both operands are int32 tensors of one shape",
        reason="They are added in float32, and rounded.",
        native='a, b = array([2**24, 1], "int32"), array([1, 1], "int32")\nflow.add(a, b) - 2**24',
        portable='a, b = array([2**24, 1], "int32"), array([1, 1], "int32")\ntc.add(a, b) - 2**24',
        right=[1, 2 - 2**24],
    ),
    quirk(
        ops=("gt", "ge", "lt", "le"),
        when="NaN is compared with a number, in a tensor of one element or of shape (n, 1, 1)",
        reason="NaN counts as greater.",
        native="array([np.nan]) > 0.0",
        portable="tc.gt(array([np.nan]), 0.0)",
        right=[0],
    ),
    quirk(
        ops=("maximum", "minimum"),
        when="the first operand is NaN",
        reason="The NaN is dropped.",
        native="flow.maximum(array([np.nan]), array([1.0]))",
        portable="tc.maximum(array([np.nan]), array([1.0]))",
        right=[nan],
    ),
    quirk(
        ops=("clamp",),
        when="a bound is NaN",
        reason="The bound is ignored.",
        native="flow.clamp(array([1.0]), np.nan)",
        portable="tc.clamp(array([1.0]), np.nan)",
        right=[nan],
    ),
    quirk(
        ops=("clamp", "maximum", "minimum", "atan2", "log10", "gelu"),
        when="a second derivative is taken",
        reason="Their gradients have no gradients of their own, so it raises.",
        native="x = array([1.0, 3.0], requires_grad=True)\n"
        "y = flow.clamp(x, 0.0, 2.0) * x\n"
        "(g,) = flow.autograd.grad(y.sum(), x, create_graph=True)\n"
        "flow.autograd.grad(g.sum(), x)[0]",
        portable="x = array([1.0, 3.0], requires_grad=True)\n"
        "y = tc.clamp(x, 0.0, 2.0) * x\n"
        "(g,) = flow.autograd.grad(y.sum(), x, create_graph=True)\n"
        "flow.autograd.grad(g.sum(), x)[0]",
        right=[2, 0],
    ),
    quirk(
        ops=("hardswish",),
        when="a second derivative is taken outside -3 to 3",
        reason="It is 1/3 everywhere.",
        native="x = array([4.0], requires_grad=True)\n"
        "y = flow.nn.functional.hardswish(x) * x\n"
        "(g,) = flow.autograd.grad(y.sum(), x, create_graph=True)\n"
        "flow.autograd.grad(g.sum(), x)[0]",
        portable="x = array([4.0], requires_grad=True)\n"
        "y = tc.hardswish(x) * x\n"
        "(g,) = flow.autograd.grad(y.sum(), x, create_graph=True)\n"
        "flow.autograd.grad(g.sum(), x)[0]",
        right=[2],
    ),
    quirk(
        ops=("leaky_relu", "gelu"),
        when="the input is float64",
        reason="Coefficients are rounded to float32.",
        native='flow.nn.functional.leaky_relu(array([-1.0], "float64"), 0.1) + 0.1',
        portable='tc.leaky_relu(array([-1.0], "float64"), 0.1) + 0.1',
        right=[0],
    ),
    quirk(
        ops=("elu", "selu", "softplus"),
        when="the result is close to 0",
        reason="Adding or subtracting 1 cancels its digits.",
        native="flow.nn.functional.elu(array([-1e-30]), 1.0)",
        portable="tc.elu(array([-1e-30]), 1.0)",
        right=[-1e-30],
    ),
    quirk(
        ops=("mish",),
        when="the input is a float32 above 88",
        reason="An exponential overflows, and the result is NaN.",
        native="flow.nn.functional.mish(array([100.0]))",
        portable="tc.mish(array([100.0]))",
        right=[100],
    ),
    quirk(
        ops=("erfinv",),
        when="the input needs a gradient",
        reason="It raises.",
        native="x = array([0.0], requires_grad=True)\nflow.erfinv(x).sum().backward()\nx.grad",
        portable="x = array([0.0], requires_grad=True)\ntc.erfinv(x).sum().backward()\nx.grad",
        right=[0.88622693],
    ),
    quirk(
        ops=("arange",),
        when="the bounds are above 2**53",
        reason="The length is worked out in floats, and the values are junk.",
        native="flow.arange(2**55 + 1, 2**55 + 4) - 2**55",
        portable='tc.arange(2**55 + 1, 2**55 + 4, backend="oneflow") - 2**55',
        right=[1, 2, 3],
    ),
    quirk(
        ops=("pow",),
        when="the exponent is a number that float32 rounds to a whole or an even one",
        reason="It is rounded first, which changes the power of a negative base or of 0.",
        native="flow.pow(array([-1.0]), 2.0**24 + 1)",
        portable="tc.pow(array([-1.0]), 2.0**24 + 1)",
        right=[-1],
    ),
]
