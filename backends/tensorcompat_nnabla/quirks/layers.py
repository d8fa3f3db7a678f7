"""Defects in losses, recurrent layers and other functions that a port's source may call."""

from tensorcompat_nnabla.quirks import quirk

_GRADIENT = "x = array({}, requires_grad=True)\ny = {}\ny.forward()\ny.backward()\nx.g"
# With these weights each step halves the state, and adds half the tanh of the input.
_GRU = (
    "x, h = array([[[1.0]]]), F.constant(0, (2, 1, 1))\n"
    "joined = array([[[[0.0, 0]], [[0, 0]], [[1, 0]]]])\n"
    "own, hidden = array([[0.0], [0], [1]]), F.constant(0, (3, 1))\n"
)

QUIRKS = [
    quirk(
        ops=("prod",),
        when="a factor is 0",
        reason="It gets no gradient.",
        native=_GRADIENT.format("[0.0, 2, 3]", "F.prod(x)"),
        portable=_GRADIENT.format("[0.0, 2, 3]", "tc.prod(x)"),
        right=[6, 0, 0],
    ),
    quirk(
        ops=("argmax", "argmin"),
        when="`only_index` is set, and the input needs a gradient",
        reason="The index passes a gradient to the element that it picks.",
        native=_GRADIENT.format("[1.0, 5, 3]", "F.sum(x) + F.max(x, only_index=True)"),
        portable=_GRADIENT.format("[1.0, 5, 3]", "F.sum(x) + tc.argmax(x)"),
        right=[1, 1, 1],
    ),
    quirk(
        ops=("setitem",),
        when="`scatter_nd` writes into `out`",
        reason="The elements that it leaves alone get no gradient.",
        native=_GRADIENT.format(
            "[1.0, 2]", "x * 0 + F.scatter_nd(array([5.0]), array([[0]]), out=x * 1)"
        ),
        portable=_GRADIENT.format("[1.0, 2]", "x * 0 + tc.setitem(x, array([0]), array([5.0]))"),
        right=[0, 1],
    ),
    quirk(
        ops=("setitem",),
        when="a constant is assigned to elements, as in `y[0] = 5`",
        reason="The old values still get the gradient.",
        native=_GRADIENT.format("[1.0, 2]", "x * 1\ny[0] = 5.0\ny = F.sum(y * 2)"),
        portable=_GRADIENT.format("[1.0, 2]", "F.sum(tc.setitem(x, 0, 5.0) * 2)"),
        right=[0, 2],
    ),
    quirk(
        ops=("vector_norm",),
        when="the norm is 0",
        reason="The gradient is NaN. `norm_normalization` ignores its `eps`, and gives NaN too.",
        native=_GRADIENT.format("[0.0, 0]", "F.norm(x)"),
        portable=_GRADIENT.format("[0.0, 0]", "tc.vector_norm(x)"),
        right=[0, 0],
    ),
    quirk(
        ops=("binary_cross_entropy_with_logits",),
        when="a target lies between 0 and 1",
        reason="`sigmoid_cross_entropy` cuts it to an integer.",
        native="F.sum(F.sigmoid_cross_entropy(array([1.0]), array([0.5])))",
        portable="tc.binary_cross_entropy_with_logits(array([1.0]), array([0.5]))",
        right=0.813262,
    ),
    quirk(
        ops=("one_hot", "cross_entropy"),
        when="a class is out of bounds",
        reason="`one_hot` gives zeros, and the loss reads foreign memory.",
        native="F.one_hot(array([[2]]), (2,))",
        portable="tc.one_hot(array([2]), 2)",
        right="ArgumentError",
    ),
    quirk(
        ops=("where",),
        when="the condition has fewer axes than the values",
        reason="It goes with their first axes, and not with their last.",
        native="F.where(array([1.0, 0]), array([[1.0, 2], [3, 4]]), F.constant(0, (2, 2)))",
        portable="tc.where(array([True, False]), array([[1.0, 2], [3, 4]]), 0.0)",
        right=[[1, 0], [3, 0]],
    ),
    quirk(
        ops=("gru", "lstm"),
        when="there is dropout between the layers",
        reason="It is ignored.",
        native=_GRU + "later = joined.reshape((1, 1, 3, 1, 2))\n"
        "F.gru(x, h.reshape((2, 1, 1, 1)), joined, later, num_layers=2, dropout=1.0)[0]",
        portable=_GRU
        + "tc.gru(x, h, [own, hidden] * 2, num_layers=2, dropout=1.0, training=True)[0]",
        right=[[[0]]],
    ),
    quirk(
        ops=("gru", "lstm"),
        when="a gradient is taken with `training=False`",
        reason="The backward pass raises.",
        native=_GRU
        + "h = F.constant(0, (1, 1, 1, 1))\n"
        + _GRADIENT.format("[[[0.0]]]", "F.gru(x, h, joined, training=False)[0]"),
        portable=_GRU + _GRADIENT.format("[[[0.0]]]", "tc.gru(x, h[:1], [own, hidden])[0]"),
        right=[[[0.5]]],
    ),
    quirk(
        ops=("istft",),
        when="the size of the transform is odd",
        reason="The last bin counts half.",
        native='frames = 3, 3, 3, "rectangular", False, "constant"\n'
        "F.istft(*F.stft(array([[1.0, 2, 4]]), *frames), *frames)",
        portable="tc.istft(tc.stft(array([[1.0, 2, 4]]), 3, 3, center=False), 3, 3, center=False)",
        right=[[1, 2, 4]],
    ),
]
