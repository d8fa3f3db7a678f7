"""How a program is trained for some steps. Reproducing scripts hold copies of these functions."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import tensorcompat as tc


def draw(seed: Any, shape: Any, dtype: Any, scale: Any = 1) -> Any:
    # Unlike a Generator, this gives the same numbers in every version of NumPy.
    rng = np.random.RandomState(seed)
    if dtype.startswith("float"):
        return np.asarray(scale * rng.standard_normal(shape), dtype)
    return np.asarray(rng.randint(0, scale, shape), dtype)


def grad(f: Any, x: Any) -> Any:
    return tc.grad(lambda x: tc.sum(f(x)))(x)


def vjp(f: Any, x: Any) -> Any:
    out, pullback = tc.vjp(f, x)
    return pullback(out)[0]


def jvp(f: Any, x: Any) -> Any:
    return tc.jvp(f, (x,), (x,))[1]


def recompute(f: Any, x: Any) -> Any:
    return tc.recompute(f, x)


def loss_of(model: Any, inputs: Any, weights: Any, make: Any) -> Any:
    terms = [
        tc.sum(tc.mul(out, make(draw(seed, tuple(out.shape), tc.dtype_of(out)))))
        for seed, out in enumerate(model(*inputs, *weights))
    ]
    return functools.reduce(tc.add, terms)


def adds_up(backward: Any, make: Any) -> Any:
    """Whether a backward pass adds to the gradients that earlier ones left."""
    x = make(np.ones(1, "float32"), requires_grad=True)
    backward(tc.sum(tc.mul(x, 1.0)), [x])
    return tc.to_numpy(backward(tc.sum(tc.mul(x, 1.0)), [x])[0])[0] == 2


def train(model: Any, arrays: Any, batches: Any, make: Any, backward: Any, feeds: Any) -> Any:
    """The loss and each weight's gradient, step by step. With `feeds`, one graph serves all."""
    accumulates = backward is not None and adds_up(backward, make)
    weights = [make(array, requires_grad=backward is not None) for array in arrays]
    results = []
    inputs: Any = None
    earlier: Any = [0] * len(weights)
    for batch in batches:
        if feeds and inputs is not None:
            for x, array in zip(inputs, batch, strict=True):
                x.d = array
        else:
            inputs = [make(array) for array in batch]
            if backward is None:
                loss, gradients = tc.value_and_grad(loss_of, 2)(model, inputs, weights, make)
            else:
                loss = loss_of(model, inputs, weights, make)
        if backward is not None:
            gradients = backward(loss, weights)
        pairs = zip(gradients, arrays, strict=True)
        found = [np.zeros_like(array) if g is None else tc.to_numpy(g) for g, array in pairs]
        results += [tc.to_numpy(loss), *map(np.subtract, found, earlier)]
        earlier = found if accumulates else earlier
    return results
