"""Defects in running Python code inside a graph."""

from tensorcompat_nnabla.quirks import quirk

_CAUGHT = "caught = 0\ntry:\n    y.forward()\nexcept ZeroDivisionError:\n    caught = 1\ncaught"

QUIRKS = [
    quirk(
        ops=("custom_vjp",),
        when="Python code in a graph raises",
        reason="The pass goes on, and its caller gets a SystemError.",
        native="class Failing(nn.function.PythonFunction):\n"
        "    name = 'Failing'\n"
        "    min_outputs = lambda self: 1\n"
        "    grad_depends_output_data = lambda self, i, o: False\n"
        "    setup_impl = lambda self, inputs, outputs: outputs[0].reset_shape((), True)\n"
        "    forward_impl = lambda self, inputs, outputs: 1 / 0\n"
        f"y = Failing(None)(array(1.0))\n{_CAUGHT}",
        portable="x = array(1.0)\n"
        "y = tc.numpy_function(lambda x: 1 / float(x), print)(x)\n"
        f"x.d = 0\n{_CAUGHT}",
        right=1,
    ),
]
