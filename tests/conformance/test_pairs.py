"""A normalised pair is 1 and -1 whatever its mean, so rounding that mean has no excuse."""

import numpy as np
import pytest

import tensorcompat as tc

PAIRS = 64
NORMS = {
    "layer_norm": lambda x: tc.layer_norm(x, (2,), eps=1e-12),
    "group_norm": lambda x: tc.group_norm(x, PAIRS, eps=1e-12),
    "instance_norm": lambda x: tc.instance_norm(x, eps=1e-12),
    "batch_norm": lambda x: tc.batch_norm(x, None, None, training=True, eps=1e-12),
}


@pytest.mark.parametrize("op", NORMS)
def test_close_pairs_about_a_large_mean(op, backend):
    x = np.random.default_rng(0).normal(-100, 0.05, (1, PAIRS, 2)).astype("float32")
    half = (x - x[..., ::-1]).astype("float64") / 2
    found = tc.to_numpy(NORMS[op](tc.asarray(x, backend)))
    np.testing.assert_allclose(found, half / np.sqrt(half**2 + 1e-12), rtol=2e-6)


@pytest.mark.parametrize("op", NORMS)
def test_the_gradients_of_a_pair_cancel_exactly(op, backend):
    x, weights = np.random.default_rng(0).normal(0, 1e-6, (2, 1, PAIRS, 2)).astype("float32")
    _, pullback = tc.vjp(NORMS[op], tc.asarray(x, backend))
    (gradient,) = tc.to_numpy(pullback(tc.asarray(weights, backend)))
    assert gradient.all() and not gradient.sum(-1).any()
