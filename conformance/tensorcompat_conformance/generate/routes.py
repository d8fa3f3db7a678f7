"""The ways in which a derivative is taken. Reproducing scripts hold copies of these functions.

`f` maps `inputs` to a list of float tensors. There is a cotangent for each of those, and a tangent
for each input. Second derivatives are of `sum(cotangent * (out + out**2 / 2))`, in which a term
that is dropped from either the op or its gradient shows.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorcompat as tc
from tensorcompat.extend import load_backend


def dot(tensors: Any, weights: Any) -> Any:
    products = [tc.sum(tc.mul(x, weight)) for x, weight in zip(tensors, weights, strict=True)]
    return functools.reduce(tc.add, products)


def native_backward(loss: Any, inputs: Any) -> Any:
    autodiff = load_backend(tc.backend_of(loss)).autodiff
    assert autodiff is not None
    found = zip(inputs, autodiff.backward(loss, inputs), strict=True)
    return [tc.zeros_like(x) if gradient is None else gradient for x, gradient in found]


def slopes(outs: Any, cotangents: Any) -> Any:
    return [tc.mul(tc.add(out, 1), c) for out, c in zip(outs, cotangents, strict=True)]


def gradient_of(f: Any, cotangents: Any) -> Any:
    def gradient(*inputs: Any) -> Any:
        outs, pullback = tc.vjp(f, *inputs)
        return pullback(slopes(outs, cotangents))

    return gradient


def derivative_of(f: Any, cotangents: Any, tangents: Any) -> Any:
    def derivative(*inputs: Any) -> Any:
        outs, changes = tc.jvp(f, inputs, tangents)
        return dot(changes, slopes(outs, cotangents))

    return derivative


def vjp(f: Any, inputs: Any, cotangents: Any, tangents: Any) -> Any:
    return tc.vjp(f, *inputs)[1](cotangents)


def backward(f: Any, inputs: Any, cotangents: Any, tangents: Any) -> Any:
    return native_backward(dot(f(*inputs), cotangents), inputs)


def vjp_of_vjp(f: Any, inputs: Any, cotangents: Any, tangents: Any) -> Any:
    return tc.vjp(gradient_of(f, cotangents), *inputs)[1](tangents)


def backward_of_vjp(f: Any, inputs: Any, cotangents: Any, tangents: Any) -> Any:
    return native_backward(dot(gradient_of(f, cotangents)(*inputs), tangents), inputs)


def jvp_of_vjp(f: Any, inputs: Any, cotangents: Any, tangents: Any) -> Any:
    return tc.jvp(gradient_of(f, cotangents), inputs, tangents)[1]


def grad_of_jvp(f: Any, inputs: Any, cotangents: Any, tangents: Any) -> Any:
    return tc.grad(derivative_of(f, cotangents, tangents), range(len(inputs)))(*inputs)


def jvp_of_jvp(f: Any, inputs: Any, cotangents: Any, tangents: Any) -> Any:
    return [tc.jvp(derivative_of(f, cotangents, tangents), inputs, tangents)[1]]


def vjp_of_recompute(f: Any, inputs: Any, cotangents: Any, tangents: Any) -> Any:
    outs, pullback = tc.vjp(lambda *xs: tc.recompute(f, *xs), *inputs)
    return [*outs, *pullback(cotangents)]


def backward_of_recompute(f: Any, inputs: Any, cotangents: Any, tangents: Any) -> Any:
    outs = tc.recompute(f, *inputs)
    copies = [tc.asarray(out) for out in outs]
    return [*copies, *native_backward(dot(outs, cotangents), inputs)]


CHECK_OF_ROUTE = {
    "value": "value",
    "vjp": "gradient",
    "backward": "gradient",
    "vjp_of_vjp": "second_gradient",
    "backward_of_vjp": "second_gradient",
    "jvp_of_vjp": "second_gradient",
    "grad_of_jvp": "second_gradient",
    "jvp_of_jvp": "second_gradient",
    "vjp_of_recompute": "recompute",
    "backward_of_recompute": "recompute",
    "distribution": "distribution",
    "invalid": "invalid_input",
}
# Only backward_of_vjp reaches the frameworks' own second derivatives, where most defects are.
EXTRA_ROUTE_MIX = (
    "vjp_of_vjp",
    *["backward_of_vjp"] * 5,
    "jvp_of_vjp",
    "grad_of_jvp",
    "jvp_of_jvp",
    "vjp_of_recompute",
    *["backward_of_recompute"] * 3,
)


def without_backward(route: str) -> str:
    """The route that gives the same result on a backend with no `backward()` of its own."""
    return route.replace("backward", "vjp")


def function_of(route: str) -> Callable[..., Any]:
    function: Callable[..., Any] = globals()[route]
    return function
