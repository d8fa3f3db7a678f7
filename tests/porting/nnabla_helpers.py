"""For the tests of nnabla sources."""

from collections import OrderedDict

import nnabla as nn
import numpy as np

import tensorcompat as tc


def fresh_scope(monkeypatch):
    monkeypatch.setattr(nn.random, "prng", np.random.RandomState(0))
    with nn.parameter_scope("", OrderedDict()) as fresh:
        yield fresh


def values(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def variable(*shape, seed=0, need_grad=None):
    return nn.Variable.from_numpy_array(values(*shape, seed=seed), need_grad=need_grad)


def native(model, *arrays):
    out = model(*map(nn.Variable.from_numpy_array, arrays))
    out.forward()
    return out.d.copy()


def assert_close(found, expected):
    np.testing.assert_allclose(tc.to_numpy(found), expected, rtol=1e-4, atol=1e-5)
