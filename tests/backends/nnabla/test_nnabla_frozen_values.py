"""An nnabla source's weights are not swapped for random ones, nor frozen into constants."""

import random

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import pytest

import tensorcompat as tc
from support.nnabla_helpers import assert_close, fresh_scope, native, values, variable

scope = pytest.fixture(fresh_scope, autouse=True, name="scope")


class Net(nn.Module):
    def call(self, x):
        return PF.affine(x, 2, name="fc")


@pytest.mark.parametrize("make", [Net, lambda: lambda x: PF.affine(x, 2, name="fc1")])
def test_new_parameters_in_place_of_loaded_ones_are_refused_each_time(make):
    source, x = make(), variable(2, 3)
    PF.affine(x, 2, name="fc")
    for _ in range(2):
        with pytest.raises(tc.PortError, match="never reads the parameters fc/affine/W"):
            tc.capture(source, (x,))
    source(x)
    with pytest.warns(UserWarning, match="never reads the parameters fc/affine/W"):
        tc.capture(source, (x,))


def test_a_new_head_gets_a_warning():
    x = variable(2, 3)
    PF.affine(PF.affine(x, 4, name="body"), 9, name="old")
    with pytest.warns(
        UserWarning, match="old/affine/W, old/affine/b, and initialises new/affine/W"
    ):
        tc.capture(lambda x: PF.affine(PF.affine(x, 4, name="body"), 2, name="new"), (x,))


def gain():
    return nn.parameter.get_parameter_or_create("gain", (1, 3), values(1, 3))


def evaluated(h):
    h.forward()
    return nn.Variable.from_numpy_array(h.d.copy())


def caching(compute):
    cache = {}

    def model(x):
        if not cache:
            cache.update(value=compute(gain().d), is_filled=True)
        value = cache["value"]
        return x * gain() * (nn.Variable.from_numpy_array(value) if np.ndim(value) else value)

    return model


class Cached(nn.Module):
    def call(self, x):
        if self.training:
            return x * (gain() * 2)
        if "table" not in vars(self):
            self.table = evaluated(gain() * 2)
        return x * self.table


def after_one_inference():
    model = Cached()
    model.training = False
    model(variable(2, 3))
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda: lambda x: x * gain() + nn.Variable.from_numpy_array(gain().d * 2),
        lambda: lambda x: x * gain() / float(np.abs(gain().data.get_data("r")).max()),
        lambda: lambda x: x * gain() + evaluated(F.tanh(gain())),
        lambda: lambda x: x * gain() if gain().d.max() < 50 else x,
        lambda: caching(np.tanh),
        lambda: caching(lambda w: float(np.linalg.norm(w))),
        after_one_inference,
    ],
)
def test_a_copy_of_a_weight_is_refused(make):
    with pytest.raises(tc.PortError, match="would not follow that weight"):
        tc.capture(make(), (variable(2, 3),))


def test_a_cached_table_that_is_made_of_no_weight_is_kept():
    model = caching(lambda _: np.float32([[0.1, 0.2, 0.3]]))
    net = tc.capture(model, (variable(2, 3),)).build("numpy")
    assert_close(net(values(4, 3)), native(model, values(4, 3)))


def test_a_source_may_load_and_print_its_weights():
    def model(x):
        gain().d = 3
        print(gain().d)
        return x * gain()

    gain()
    net = tc.capture(model, (variable(2, 3),)).build("numpy")
    assert_close(net(values(4, 3)), native(model, values(4, 3)))


class Counting:
    calls = 0

    def __call__(self, x):
        self.calls += 1
        return x * min(self.calls // 1000 + 1, 5)


@pytest.mark.parametrize(
    "source",
    [
        lambda x: x * 1 if random.random() < 1e-6 else F.tanh(x),
        lambda x: x + nn.Variable.from_numpy_array(np.random.rand(1, 3)),
        lambda x: x * 1 if nn.random.prng.rand() < 1e-6 else F.tanh(x),
        Counting(),
    ],
)
def test_draws_and_counters_of_python_are_refused(source):
    with pytest.raises(tc.PortError, match=r"draw|earlier calls"):
        tc.capture(source, (variable(2, 3),))


def test_draws_that_only_initialise_are_no_obstacle():
    rng = np.random.RandomState(2)

    def model(x):
        h = PF.affine(x, 3, rng=np.random.RandomState(1))
        state = F.constant(0, (1, 1, x.shape[0], 3))
        h = PF.rnn(F.reshape(h, (1, *h.shape)), state, rng=rng)[0][0]
        h = PF.affine(h, 3, w_init=np.random.rand(3, 3), name="given")
        return h * nn.parameter.get_parameter_or_create("gain", (1, 3), np.random.randn(1, 3))

    net = tc.capture(model, (variable(2, 3),)).build("numpy")
    assert_close(net(values(4, 3)), native(model, values(4, 3)))
