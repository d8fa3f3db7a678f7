"""Defects in views and their gradients."""

from tensorcompat_oneflow.quirks import quirk

QUIRKS = [
    quirk(
        ops=("as_strided",),
        when="the input is a slice",
        reason="The slice's storage offset is lost.",
        native="flow.as_strided(array([0.0, 1, 2, 3, 4, 5])[2:], (2,), (1,), 0)",
        portable="tc.as_strided(array([0.0, 1, 2, 3, 4, 5])[2:], (2,), (1,))",
        right=[2, 3],
    ),
    quirk(
        ops=("reshape", "permute", "broadcast_to"),
        when="the input is a slice that was detached",
        reason="`detach` loses the storage offset, so a later view reads other elements.",
        native="array([[7.0], [1.0]])[1:].detach().reshape(1)",
        portable="tc.reshape(array([[7.0], [1.0]])[1:].detach(), (1,))",
        right=[1],
    ),
    quirk(
        ops=("as_strided",),
        when="the view reaches past the end",
        reason="Bounds are not checked, so it reads foreign memory.",
        native="flow.as_strided(array([1.0, 2.0]), (4,), (1,), 0)",
        portable="tc.as_strided(array([1.0, 2.0]), (4,), (1,))",
        right="ArgumentError",
    ),
    quirk(
        ops=("as_strided", "unfold", "getitem"),
        when="a second derivative is taken",
        reason="The gradients of views and slices have no gradients of their own, so it raises.",
        native="x = array([1.0, 2.0, 3.0], requires_grad=True)\n"
        "(g,) = flow.autograd.grad((x.unfold(0, 2, 1) ** 2).sum(), x, create_graph=True)\n"
        "flow.autograd.grad(g.sum(), x)[0]",
        portable="x = array([1.0, 2.0, 3.0], requires_grad=True)\n"
        "(g,) = flow.autograd.grad((tc.unfold(x, 0, 2, 1) ** 2).sum(), x, create_graph=True)\n"
        "flow.autograd.grad(g.sum(), x)[0]",
        right=[2, 4, 2],
    ),
    quirk(
        ops=("unfold",),
        when="the axis is negative",
        reason="It raises.",
        native="array([1.0, 2.0, 3.0]).unfold(-1, 2, 1)",
        portable="tc.unfold(array([1.0, 2.0, 3.0]), -1, 2, 1)",
        right=[[1, 2], [2, 3]],
    ),
    quirk(
        ops=("unfold",),
        when="the axis does not exist",
        reason="The process dies.",
        native="array([1.0, 2.0, 3.0]).unfold(1, 2, 1)",
        portable="tc.unfold(array([1.0, 2.0, 3.0]), 1, 2, 1)",
        right="ArgumentError",
    ),
]
