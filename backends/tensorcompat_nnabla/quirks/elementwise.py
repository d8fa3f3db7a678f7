"""Defects in elementwise functions, and in those that make tensors."""

from math import inf, nan

from tensorcompat_nnabla.quirks import quirk

_WAS_CLEARED = """y = F.sum(F.sin(y))
y.forward(clear_no_need_grad=True)
cleared = []
y.backward(function_pre_hook=lambda _: cleared.append(int(kept.data.clear_called)))
cleared"""

QUIRKS = [
    quirk(
        ops=("div",),
        when="the divisor is beyond 1e19 or 1e-19",
        reason="Its gradient squares the divisor, and gives 0, infinity or NaN.",
        native="b = array([1e20], requires_grad=True)\ny = array([1e20]) / b\n"
        "y.forward()\ny.backward()\nb.g",
        portable="b = array([1e20], requires_grad=True)\ny = tc.div(array([1e20]), b)\n"
        "y.forward()\ny.backward()\nb.g",
        right=[-1e-20],
    ),
    quirk(
        ops=("floor", "ceil", "round", "sign"),
        when="a gradient is taken",
        reason="It passes straight through.",
        native="x = array([1.5], requires_grad=True)\n"
        "y = F.add2(F.sum(F.floor(x)), F.sum(x * 0))\n"
        "y.forward()\n"
        "y.backward()\n"
        "x.g",
        portable="x = array([1.5], requires_grad=True)\n"
        "y = F.add2(F.sum(tc.floor(x)), F.sum(x * 0))\n"
        "y.forward()\n"
        "y.backward()\n"
        "x.g",
        right=[0],
    ),
    quirk(
        ops=("full", "div", "atan2"),
        when="a constant is -0.0",
        reason="It becomes 0.0.",
        native="array([1.0]) / F.constant(-0.0, (1,))",
        portable="tc.div(array([1.0]), -0.0)",
        right=[-inf],
    ),
    quirk(
        ops=("sign",),
        when="the input is 0",
        reason="The result is 1.",
        native="F.sign(array([0.0]))",
        portable="tc.sign(array([0.0]))",
        right=[0],
    ),
    quirk(
        ops=("round",),
        when="the input is a half",
        reason="It goes away from zero, and not to the even neighbour.",
        native="F.round(array([0.5, 2.5]))",
        portable="tc.round(array([0.5, 2.5]))",
        right=[0, 2],
    ),
    quirk(
        ops=("gelu",),
        when="the exact form is wanted",
        reason="It is always the tanh form.",
        native="F.gelu(array([-3.0]))",
        portable="tc.gelu(array([-3.0]))",
        right=[-0.0040497],
    ),
    quirk(
        ops=("hardsigmoid",),
        when="the input is on the ramp",
        reason="The slope is 1/5, and not 1/6.",
        native="F.hard_sigmoid(array([1.0]))",
        portable="tc.hardsigmoid(array([1.0]))",
        right=[2 / 3],
    ),
    quirk(
        ops=("relu", "maximum", "minimum", "clamp"),
        when="the input is NaN",
        reason="The NaN is dropped.",
        native="F.relu(array([np.nan]))",
        portable="tc.relu(array([np.nan]))",
        right=[nan],
    ),
    quirk(
        ops=("abs", "elu"),
        when="the input is 0",
        reason="The gradient is that of the right-hand side.",
        native="x = array([0.0], requires_grad=True)\n"
        "y = F.add2(F.sum(F.abs(x)), F.sum(x * 0))\n"
        "y.forward()\n"
        "y.backward()\n"
        "x.g",
        portable="x = array([0.0], requires_grad=True)\n"
        "y = F.add2(F.sum(tc.abs(x)), F.sum(x * 0))\n"
        "y.forward()\n"
        "y.backward()\n"
        "x.g",
        right=[0],
    ),
    quirk(
        ops=("maximum", "minimum"),
        when="the operands tie",
        reason="The second gets all of the gradient.",
        native="x = array([1.0], requires_grad=True)\n"
        "y = F.add2(F.sum(F.maximum2(x, array([1.0]))), F.sum(x * 0))\n"
        "y.forward()\n"
        "y.backward()\n"
        "x.g",
        portable="x = array([1.0], requires_grad=True)\n"
        "y = F.add2(F.sum(tc.maximum(x, array([1.0]))), F.sum(x * 0))\n"
        "y.forward()\n"
        "y.backward()\n"
        "x.g",
        right=[0.5],
    ),
    quirk(
        ops=("pow", "atan2"),
        when="both operands are 0",
        reason="The gradient is NaN.",
        native="x = array([0.0], requires_grad=True)\n"
        "y = F.add2(F.sum(F.pow2(x, array([0.0]))), F.sum(x * 0))\n"
        "y.forward()\n"
        "y.backward()\n"
        "x.g",
        portable="x = array([0.0], requires_grad=True)\n"
        "y = F.add2(F.sum(tc.pow(x, array([0.0]))), F.sum(x * 0))\n"
        "y.forward()\n"
        "y.backward()\n"
        "x.g",
        right=[0],
    ),
    quirk(
        ops=("silu",),
        when="the input is large",
        reason="The gradient cancels to 0.",
        native="x = array([1e10], requires_grad=True)\n"
        "y = F.add2(F.sum(F.swish(x)), F.sum(x * 0))\n"
        "y.forward()\n"
        "y.backward()\n"
        "x.g",
        portable="x = array([1e10], requires_grad=True)\n"
        "y = F.add2(F.sum(tc.silu(x)), F.sum(x * 0))\n"
        "y.forward()\n"
        "y.backward()\n"
        "x.g",
        right=[1],
    ),
    quirk(
        ops=("softplus", "elu"),
        when="the result is close to 0",
        reason="Adding or subtracting 1 cancels its digits.",
        native="F.softplus(array([-20.0]))",
        portable="tc.softplus(array([-20.0]))",
        right=[2.061154e-9],
    ),
    quirk(
        ops=("remainder",),
        when="a gradient is taken",
        reason="`mod2` has none, so it raises.",
        native="x = array([7.0], requires_grad=True)\n"
        "y = F.add2(F.sum(F.mod2(x, array([2.0]), True)), F.sum(x * 0))\n"
        "y.forward()\n"
        "y.backward()\n"
        "x.g",
        portable="x = array([7.0], requires_grad=True)\n"
        "y = F.add2(F.sum(tc.remainder(x, 2.0)), F.sum(x * 0))\n"
        "y.forward()\n"
        "y.backward()\n"
        "x.g",
        right=[1],
    ),
    quirk(
        ops=("floor_divide", "div", "remainder"),
        when="an integer is divided by 0",
        reason="It is divided as a float, and gives infinity.",
        native="F.floor(array([7]) / array([0]))",
        portable="tc.floor_divide(array([7]), array([0]))",
        right="ArgumentError",
    ),
    quirk(
        ops=("exp", "expm1", "tanh", "sigmoid", "leaky_relu", "elu"),
        when="the result is recomputed and only its own gradient reads it",
        reason="It is not rebuilt, so the gradient is computed from stale memory.",
        native="x = array([0.5, 1.0], requires_grad=True)\n"
        "with nn.recompute():\n"
        "    y = F.exp(x * 1) + 1\n"
        "y = F.sum(y * 2)\n"
        "y.forward(clear_no_need_grad=True)\n"
        "y.backward(clear_buffer=True)\n"
        "x.g",
        portable="x = array([0.5, 1.0], requires_grad=True)\n"
        "with nn.recompute():\n"
        "    y = tc.exp(x * 1) + 1\n"
        "y = F.sum(y * 2)\n"
        "y.forward(clear_no_need_grad=True)\n"
        "y.backward(clear_buffer=True)\n"
        "x.g",
        right=[3.297443, 5.436564],
    ),
    quirk(
        ops=("add", "mul"),
        when="a recomputed result is made from one that is kept",
        reason="Rebuilding it clears the kept one, so a gradient is computed from stale memory.",
        native="kept = F.tanh(array([0.5, 1.0], requires_grad=True))\n"
        "with nn.recompute():\n"
        "    y = kept + 1\n" + _WAS_CLEARED,
        portable="kept = F.tanh(array([0.5, 1.0], requires_grad=True))\n"
        "with nn.recompute():\n"
        "    y = tc.add(kept, 1)\n" + _WAS_CLEARED,
        right=[0, 0, 0, 0],
    ),
    quirk(
        ops=("pow",),
        when="the exponent is a number that float32 rounds to a whole or an even one",
        reason="It is rounded first, which changes the power of a negative base or of 0.",
        native="F.pow_scalar(array([-1.0]), 2.0**24 + 1)",
        portable="tc.pow(array([-1.0]), 2.0**24 + 1)",
        right=[-1],
    ),
]
