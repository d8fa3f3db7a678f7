"""Defects in reductions, softmax and sorting."""

from math import nan

from tensorcompat_nnabla.quirks import quirk


def _gradient(values: str, out: str) -> str:
    """A script for the gradient that `backward` leaves on `x`, of the sum of `out`."""
    return (
        f"x = array({values}, requires_grad=True)\nout = {out}\nout.forward()\nout.backward()\nx.g"
    )


QUIRKS = [
    quirk(
        ops=("sum", "mean", "softmax", "log_softmax", "layer_norm"),
        when="the reduced axis is empty",
        reason="The process dies.",
        native="F.sum(array(np.zeros((2, 0), 'float32')), 1)",
        portable="tc.sum(array(np.zeros((2, 0), 'float32')), 1)",
        right=[0, 0],
    ),
    quirk(
        ops=("sum", "mean", "cumsum", "softmax", "log_softmax", "batch_norm"),
        when="the reduced axis is long",
        reason="A running sum in float32 loses digits.",
        native="F.sum(F.constant(0.1, (4 * 10**6,)))",
        portable="tc.sum(F.constant(0.1, (4 * 10**6,)))",
        right=4e5,
    ),
    quirk(
        ops=("broadcast_to", "add", "sub", "mul", "div", "where"),
        when="a value is repeated many times",
        reason="Its gradient is a running sum in float32, which loses digits.",
        native=_gradient("[1.0]", "F.broadcast(x, (10**6,)) * 0.1"),
        portable=_gradient("[1.0]", "tc.broadcast_to(x, (10**6,)) * 0.1"),
        right=[1e5],
    ),
    quirk(
        ops=("amax", "amin", "argmax", "argmin", "logsumexp"),
        when="every value is below -1e8",
        reason="The search starts from -1e8, and returns that.",
        native="F.max(array([-1e9, -2e9]))",
        portable="tc.amax(array([-1e9, -2e9]))",
        right=-1e9,
    ),
    quirk(
        ops=("amax", "amin", "argmax", "argmin"),
        when="a value is NaN",
        reason="It is dropped.",
        native="F.max(array([1.0, np.nan, 2.0]))",
        portable="tc.amax(array([1.0, np.nan, 2.0]))",
        right=nan,
    ),
    quirk(
        ops=("amax", "amin"),
        when="values tie",
        reason="`backward` gives the gradient to the first, and `nn.grad` gives all of it to each.",
        native=_gradient("[1.0, 1.0, 0.0]", "F.max(x)"),
        portable=_gradient("[1.0, 1.0, 0.0]", "tc.amax(x)"),
        right=[0.5, 0.5, 0],
    ),
    quirk(
        ops=("sort", "topk"),
        when="a gradient is taken",
        reason="It is moved by the sorting permutation, and not by its inverse.",
        native=_gradient("[3.0, 1.0, 2.0]", "F.sort(x) * array([10.0, 20.0, 30.0])"),
        portable=_gradient("[3.0, 1.0, 2.0]", "tc.sort(x).values * array([10.0, 20.0, 30.0])"),
        right=[30, 10, 20],
    ),
    quirk(
        ops=("sort", "topk"),
        when="values tie",
        reason="They do not keep their order.",
        native="F.sort(F.constant(1, (20,)), only_index=True)",
        portable="tc.sort(F.constant(1, (20,))).indices",
        right=list(range(20)),
    ),
]
