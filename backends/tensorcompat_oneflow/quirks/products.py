"""Defects in matrix products."""

from tensorcompat_oneflow.quirks import quirk

_SECOND_DERIVATIVE = (
    "m, v = array([[1.0, 2.0]], requires_grad=True), array([3.0, 4.0], requires_grad=True)\n"
    "(g,) = flow.autograd.grad(({}.matmul(m, v) ** 2).sum(), v, create_graph=True)\n"
    "flow.autograd.grad(g.sum(), m)[0]"
)

QUIRKS = [
    quirk(
        ops=("matmul",),
        when="a batch of matrices multiplies a vector",
        reason="The process dies.",
        native="flow.matmul(flow.ones(2, 2, 3), flow.ones(3))",
        portable="tc.matmul(flow.ones(2, 2, 3), flow.ones(3))",
        right=[[3, 3], [3, 3]],
    ),
    quirk(
        ops=("matmul",),
        when="a second derivative of a matrix times a vector is taken",
        reason="A term is dropped.",
        native=_SECOND_DERIVATIVE.format("flow"),
        portable=_SECOND_DERIVATIVE.format("tc"),
        right=[[40, 46]],
    ),
    quirk(
        ops=("matmul", "linear", "einsum"),
        when="the operands are integers",
        reason="They are multiplied as floats, which rounds them.",
        native="flow.matmul(array([[2**55 + 1, 2**55]]), array([[1], [-1]]))",
        portable="tc.matmul(array([[2**55 + 1, 2**55]]), array([[1], [-1]]))",
        right=[[1]],
    ),
]
