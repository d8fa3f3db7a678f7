"""Defects in reshaping, slicing, joining and indexing."""

from tensorcompat_nnabla.quirks import quirk

_AFTER_TWO_RESHAPES = (
    "with nn.auto_forward():\n"
    "    x = array([2.0], requires_grad=True)\n"
    "    a = F.add_scalar(x, 1)\n"
    "    y = F.batch_matmul({reshape}({reshape}(a, (1, 1)), (1, 1, 1)), {reshape}(a, (1, 1, 1)))\n"
    "    del a\n"
    "    # Freed memory may still hold the right number, so it is overwritten.\n"
    "    junk = [nn.NdArray.from_numpy_array(np.float32([99, 99])) for _ in range(1000)]\n"
    "    del junk\n"
    "    y.backward(clear_buffer=True)\n"
    "x.grad"
)

QUIRKS = [
    quirk(
        ops=("getitem", "setitem"),
        when="a slice starts before the axis",
        reason="Bounds are not checked, so it reads foreign memory.",
        native="array([1.0, 2, 3, 4, 5])[-7:2]",
        portable="tc.getitem(array([1.0, 2, 3, 4, 5]), slice(-7, 2))",
        right=[1, 2],
    ),
    quirk(
        ops=("permute", "transpose"),
        when="an axis is negative",
        reason="The process dies.",
        native="F.transpose(array([[1.0, 2.0]]), (-1, 0))",
        portable="tc.permute(array([[1.0, 2.0]]), (-1, 0))",
        right=[[1], [2]],
    ),
    quirk(
        ops=("cat", "stack"),
        when="the tensors are empty",
        reason="The process dies.",
        native="F.concatenate(array([[], []]), array([[], []]), axis=1)",
        portable="tc.cat([array([[], []]), array([[], []])], 1)",
        right=[[], []],
    ),
    quirk(
        ops=("reshape", "flatten", "squeeze", "unsqueeze"),
        when="two reshapes precede a product under auto_forward",
        reason="A reshape shares the memory of its input, and the backward pass then goes wrong.",
        native=_AFTER_TWO_RESHAPES.format(reshape="F.reshape"),
        portable=_AFTER_TWO_RESHAPES.format(reshape="tc.reshape"),
        right=[6],
    ),
    quirk(
        ops=("embedding", "index_select", "gather"),
        when="an index is out of bounds",
        reason="Bounds are not checked, so it reads foreign memory or the process dies.",
        native="F.embed(array([2]), array([[1.0], [2.0]]))",
        portable="tc.embedding(array([2]), array([[1.0], [2.0]]))",
        right="ArgumentError",
    ),
    quirk(
        ops=("pad",),
        when="two axes are padded",
        reason="The pairs run in the order of the axes, and PyTorch's from the last axis.",
        native="F.pad(array([[1.0]]), (1, 0, 0, 0))",
        portable="tc.pad(array([[1.0]]), (1, 0, 0, 0))",
        right=[[0, 1]],
    ),
    quirk(
        ops=("flip", "gather", "scatter_add", "pad"),
        when="the gradient is built as a graph",
        reason="`nn.grad` raises.",
        native="x = array([1.0, 2.0], requires_grad=True)\n"
        "nn.grad([F.sum(F.flip(x, [0]) * array([3.0, 4.0]))], [x])[0]",
        portable="tc.vjp(lambda x: tc.flip(x, [0]), array([1.0, 2.0]))[1](array([3.0, 4.0]))[0]",
        right=[4, 3],
    ),
    quirk(
        ops=("broadcast_to",),
        when="there are more than 8 axes",
        reason="It raises.",
        native="F.sum(F.broadcast(array(np.ones((1,) * 10, 'f')), (2,) * 10))",
        portable="tc.sum(tc.flatten(tc.broadcast_to(array(np.ones((1,) * 10, 'f')), (2,) * 10)))",
        right=1024,
    ),
]
