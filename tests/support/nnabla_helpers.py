"""For the tests of nnabla sources."""

from collections import OrderedDict

import nnabla as nn
import numpy as np
from nnabla.utils.save import save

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


def saved(path, shape, *, training=None, training_batch=None, marks_batch=True, **executors):
    """Saves a network for each function. All but `training` get an executor of their name."""
    networks = []
    for name, function in {**({"training": training} if training else {}), **executors}.items():
        batch = training_batch if name == "training" and training_batch else shape[0]
        x = nn.Variable((batch, *shape[1:]))
        outputs = y if isinstance(y := function(x), dict) else {"y": y}
        networks.append({"name": name, "batch_size": batch, "names": {"x": x}, "outputs": outputs})
    running = [{"name": x, "network": x, "data": ["x"], "output": ["y"]} for x in executors]
    save(str(path), {"networks": networks, "executors": running}, variable_batch_size=marks_batch)
    return path


def assert_close(found, expected):
    np.testing.assert_allclose(tc.to_numpy(found), expected, rtol=1e-4, atol=1e-5)
