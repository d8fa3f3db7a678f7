"""The framework's own `backward()` adds an order to the derivatives inside a loss."""

import numpy as np
import pytest

import tensorcompat as tc

X = np.random.default_rng(0).standard_normal((4, 3, 5)).astype("float32")
FUNCTIONS = {
    "layer_norm": lambda x: tc.layer_norm(x, (5,)),
    "batch_norm": lambda x: tc.batch_norm(x, None, None, training=True),
    "cross_entropy": lambda x: tc.cross_entropy(
        tc.permute(x, (2, 1, 0)), tc.zeros(5, 4, dtype="int64", like=x), reduction="sum"
    ),
}
DERIVATIVES = {
    "jvp": lambda f, x: tc.jvp(f, (x,), (tc.cos(x),))[1],
    "nested": lambda f, x: tc.grad(
        lambda x: tc.sum(tc.sin(tc.grad(lambda x: tc.sum(tc.sin(f(x))))(x)))
    )(x),
}


@pytest.mark.parametrize("backend", ["torch", "oneflow"])
@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize("op", FUNCTIONS)
def test_it_gives_what_one_more_gradient_gives(op, derivative, backend):
    def loss(x):
        return tc.sum(tc.square(DERIVATIVES[derivative](FUNCTIONS[op], x)))

    x = tc.asarray(X, backend, requires_grad=True)
    loss(x).backward()
    right = tc.grad(loss)(X.astype("float64"))
    np.testing.assert_allclose(tc.to_numpy(x.grad), right, atol=1e-4 * np.abs(right).max())
