"""Wherever an nnabla source keeps its mode, the port has both, or raises in the one it lacks."""

import functools
import types

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import pytest

import tensorcompat as tc
from support.nnabla_helpers import fresh_scope, values, variable

scope = pytest.fixture(fresh_scope, autouse=True, name="scope")


def layers(x, drops):
    h = PF.affine(x, 200)
    return F.dropout(h, 0.5) if drops else h


def network(x, test=True):
    return layers(x, not test)


class Plain:
    training = False

    def __call__(self, x):
        return layers(x, self.training)


class Strict:
    """It keeps its mode behind a property, and raises KeyError for a name that it lacks."""

    def __init__(self):
        self._state = {"drops": False}

    training = property(
        lambda self: self._state["drops"], lambda self, value: self._state.update(drops=value)
    )

    def __getattr__(self, name):
        return self.__dict__[name]

    def __call__(self, *args):
        return self.call(*args)

    def call(self, x):
        return layers(x, self.training)


class WithKeyword(nn.Module):
    def call(self, x, test=True):
        return network(x, test)


class Inner(nn.Module):
    def call(self, x):
        return layers(x, self.training)


def in_a_closure(is_training=False):
    return lambda x: layers(x, is_training)


def in_a_held_module():
    unrelated, inner = types.SimpleNamespace(train=True, scale=2), Inner()
    inner.training = False
    return lambda x: inner(x) * unrelated.scale


def in_settings():
    settings = {"test": True}
    return lambda x: network(x, settings["test"])


def drops(net):
    return (net(values(3, 2)) == 0).mean() > 0.3


@pytest.mark.parametrize(
    "make",
    [
        Plain,
        Strict,
        WithKeyword,
        lambda: Plain().__call__,
        lambda: network,
        in_a_closure,
        in_a_held_module,
        in_settings,
    ],
)
def test_a_flag_gives_both_modes_and_is_left_as_it_was(make):
    source = make()
    net = tc.capture(source, (variable(2, 2),)).build("numpy")
    assert not net.training and not drops(net)
    assert drops(net.train())
    assert not drops(lambda x: tc.to_numpy(source(nn.Variable.from_numpy_array(x))))


def test_a_port_starts_in_the_mode_of_a_keyword():
    net = tc.capture(functools.partial(network, test=False), (variable(2, 2),)).build("numpy")
    assert net.training and drops(net)
    assert not drops(net.eval())


class Phased:
    def __init__(self):
        self.phase = "test"

    def __call__(self, x):
        return layers(x, self.phase == "train")


class WithMethods:
    rate = 0

    def train(self):
        self.rate = 0.5

    def eval(self):
        self.rate = 0

    def __call__(self, x):
        return layers(x, self.rate)


@pytest.mark.parametrize(
    ("source", "more", "holder"),
    [
        (lambda x: network(x, True), (), "the argument 'test' of network"),
        (network, (True,), "its argument 'test'"),
        (Phased(), (), "its attribute 'phase'"),
        (WithMethods(), (), "the attribute 'rate'"),
    ],
)
def test_a_mode_that_cannot_be_set_raises(source, more, holder):
    net = tc.capture(source, (variable(2, 2), *more)).build("numpy")
    assert not drops(net)
    with pytest.raises(tc.UnsupportedError, match=holder):
        drops(net.train())


def test_a_function_without_a_mode_does_the_same_in_both():
    net = tc.capture(lambda x: layers(x, True), (variable(2, 2),)).build("numpy")
    assert drops(net.train()) and drops(net.eval())
