import nnabla as nn
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import tensorcompat as tc
from tensorcompat.core import trees
from tensorcompat_nnabla import tensors

STACKED = {"num_layers": 2, "bidirectional": True, "batch_first": True}


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    ("name", "options", "extra", "shape"),
    [
        ("gru", STACKED, {}, (2, 4, 2)),
        ("gru", {}, {"bias": False}, (4, 2)),
        ("lstm", STACKED, {}, (2, 4, 2)),
        ("lstm", STACKED, {"bias": False, "proj_size": 2}, (4, 2)),
    ],
)
def test_it_equals_torchs_module(array, name, options, extra, shape):
    torch.manual_seed(0)
    module, x = getattr(torch.nn, name.upper())(2, 3, **options, **extra), torch.randn(shape)
    first = trees.map_leaves(torch.randn_like, module(x)[1])
    expected = trees.leaves(module(x, first))
    slopes = torch.autograd.grad(expected, list(module.parameters()), expected)

    def run(weights):
        return getattr(tc, name)(array(x), trees.map_leaves(array, first), weights, **options)

    found, pullback = tc.vjp(run, [array(weight) for weight in module.parameters()])
    results = tc.to_numpy(trees.leaves((found, pullback(found))))
    for one, other in zip(results, tc.to_numpy([*expected, *slopes]), strict=True):
        assert_allclose(one, other, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("name", "gates"), [("gru", 3), ("lstm", 4)])
def test_dropout_acts_between_layers_only(array, name, gates):
    tc.manual_seed(0)
    weights = [array(np.ones((gates, 1), np.float32))] * 4
    x = array(np.ones((1, 2000, 1), np.float32))
    found = getattr(tc, name)(x, None, weights, num_layers=2, dropout=0.25, training=True)
    out, states = tc.to_numpy(trees.leaves(found)[:2])
    assert states[0].all()
    assert abs((out == 0).mean() - 0.25) < 0.04
    alone = getattr(tc, name)(array(states[:1] / 0.75), None, weights[:2])[0]
    assert_allclose(out[out != 0], tc.to_numpy(alone)[out != 0], rtol=1e-5)


def test_on_ndarrays_the_length_is_not_bound_by_nnablas_depth(monkeypatch):
    monkeypatch.setattr(tensors, "DEPTH_LIMIT", 50)
    data = [np.ones(shape, np.float32) for shape in ((30, 1), (4, 1), (4, 1))]
    x, *weights = map(nn.NdArray.from_numpy_array, data)
    expected = tc.lstm(data[0], None, data[1:])[0]
    assert_allclose(tc.to_numpy(tc.lstm(x, None, weights)[0]), expected, rtol=1e-5)
