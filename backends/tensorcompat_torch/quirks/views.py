"""Defects in views and indexing."""

from tensorcompat_torch.quirks import quirk

_SCALED_TWICE = (
    "w, c = array([[1.0]], requires_grad=True), array([[1.0], [1.0]], requires_grad=True)\n"
    "out = {}(array([0, 0]), w, scale_grad_by_freq=True)\n"
    "(g,) = torch.autograd.grad(out, w, c, create_graph=True)\n"
    "torch.autograd.grad(g.sum(), c)[0]"
)
_EMPTY_TWICE = (
    "w = array([[1.0]], requires_grad=True)\n"
    "out = {}(array([], 'int64'), w)\n"
    "(g,) = torch.autograd.grad((out**2).sum(), w, create_graph=True)\n"
    "torch.autograd.grad(g.sum(), w)[0]"
)

QUIRKS = [
    quirk(
        ops=("as_strided",),
        when="the input is a slice",
        reason="The offset counts from the start of the storage, and not of the slice.",
        native="array([0.0, 1, 2, 3, 4, 5])[2:].contiguous().as_strided((2,), (1,), 1)",
        portable="tc.as_strided(array([0.0, 1, 2, 3, 4, 5])[2:], (2,), (1,), 1)",
        right=[3, 4],
    ),
    quirk(
        ops=("as_strided",),
        when="the input is transposed",
        reason="It reads the storage, whose order is not that of the values.",
        native="array([[1.0, 2], [3, 4]]).T.as_strided((4,), (1,))",
        portable="tc.as_strided(array([[1.0, 2], [3, 4]]).T, (4,), (1,))",
        right=[1, 3, 2, 4],
    ),
    quirk(
        ops=("as_strided",),
        when="the view reaches past the end of a slice",
        reason="Bounds are those of the storage, so it reads elements that the input lacks.",
        native="array([1.0, 2, 3, 4])[:2].as_strided((4,), (1,))",
        portable="tc.as_strided(array([1.0, 2, 3, 4])[:2], (4,), (1,))",
        right="ArgumentError",
    ),
    quirk(
        ops=("getitem", "setitem"),
        when="a slice has a negative step",
        reason="It raises.",
        native="array([1.0, 2, 3])[::-1]",
        portable="tc.getitem(array([1.0, 2, 3]), slice(None, None, -1))",
        right=[3, 2, 1],
    ),
    quirk(
        ops=("setitem",),
        when="an index names one place twice",
        reason="The value that is overwritten gets a gradient too.",
        native="v = array([1.0, 2.0], requires_grad=True)\n"
        "torch.autograd.grad(array([0.0]).index_put((array([0, 0]),), v).sum(), v)[0]",
        portable="v = array([1.0, 2.0], requires_grad=True)\n"
        "torch.autograd.grad(tc.setitem(array([0.0]), [0, 0], v).sum(), v)[0]",
        right=[0, 1],
    ),
    quirk(
        ops=("embedding",),
        when="a second derivative is taken with scale_grad_by_freq",
        reason="The derivative of the gradient leaves out the scale.",
        native=_SCALED_TWICE.format("torch.nn.functional.embedding"),
        portable=_SCALED_TWICE.format("tc.embedding"),
        right=[[0.5], [0.5]],
    ),
    quirk(
        ops=("embedding",),
        when="a second derivative is taken with an empty index",
        reason="It raises.",
        native=_EMPTY_TWICE.format("torch.nn.functional.embedding"),
        portable=_EMPTY_TWICE.format("tc.embedding"),
        right=[[0]],
    ),
    quirk(
        ops=("roll",),
        when="a shift is below -2**62",
        reason="It raises.",
        native="torch.roll(array([1.0, 2, 3]), -(2**62) - 1, 0)",
        portable="tc.roll(array([1.0, 2, 3]), -(2**62) - 1, 0)",
        right=[3, 1, 2],
    ),
    quirk(
        ops=("unfold",),
        when="the step times the axis's stride overflows int64",
        reason="It raises, though there is only one window.",
        native="array([[1.0, 2], [3, 4]]).unfold(0, 1, 2**62)",
        portable="tc.unfold(array([[1.0, 2], [3, 4]]), 0, 1, 2**62)",
        right=[[[1], [2]]],
    ),
]
