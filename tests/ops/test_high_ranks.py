"""OneFlow's kernels go wrong from 8 axes up, beyond the ranks that generated cases reach."""

import numpy as np
import pytest

import tensorcompat as tc

CALLS = {
    "argmax": lambda x: tc.mul(x, tc.argmax(x, 2, keepdim=True)),
    "clamp": lambda x: tc.clamp(x, tc.getitem(x, 0)),
    "cumsum": lambda x: tc.cumsum(x, 2),
    "layer_norm": lambda x: tc.layer_norm(x, (3,), tc.ones(3, like=x)),
    "linear": lambda x: tc.linear(x, tc.ones(2, 3, like=x), tc.ones(2, like=x)),
    "matmul": lambda x: tc.matmul(x, tc.transpose(tc.getitem(x, 0), -1, -2)),
    "prod": lambda x: tc.prod(x, 2),
    "softmax": lambda x: tc.softmax(x, 2),
    "sort": lambda x: tc.sort(x, 2)[0],
    "var": lambda x: tc.var(x, (0, 2, 4, 6)),
}


@pytest.mark.parametrize("name", CALLS)
def test_nine_axes(framework, name):
    values = np.random.default_rng(0).standard_normal((*[2] * 8, 3), "float32")

    def results(backend):
        out, pullback = tc.vjp(CALLS[name], tc.asarray(values, backend))
        return tc.to_numpy([out, *pullback(tc.sin(out))])

    for found, expected in zip(results(framework), results("numpy"), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
