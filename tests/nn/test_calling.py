"""A built model as a function of its weights, its other methods, and its containers."""

import copy
import importlib
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.nn.utils import parametrizations, prune

import tensorcompat as tc
from support.nn_helpers import assert_all_close, assert_close, loss_and_gradients, noise


class Coder(tc.nn.Module):
    WIDTH = 2

    def __init__(self):
        self.layers = tc.nn.ModuleDict({"up": tc.nn.Linear(2, 3), "down": tc.nn.Linear(3, 2)})
        self.norm = tc.nn.Sequential(tc.nn.BatchNorm1d(3), tc.nn.Identity(3), tc.tanh)
        self.calls = tc.nn.Buffer(0)

    def encode(self, x):
        """To the code."""
        self.calls = tc.add(self.calls, 1)
        return self.norm(self.layers["up"](x))

    def decode(self, z, scale=1.0):
        return tc.mul(self.layers["down"](z), scale)

    def forward(self, x):
        return self.decode(self.encode(x))

    @property
    def doubled_bias(self):
        return tc.mul(self.layers["up"].bias, 2)

    @staticmethod
    def twice(n):
        return 2 * n


def test_other_methods_work_on_a_built_model(place):
    net, x = tc.nn.build(Coder(), place, seed=0), tc.asarray(noise(5, 2), place)
    expected = tc.nn.build(Coder(), "numpy", seed=0)
    assert_close(net.decode(net.encode(x), scale=2.0), 2 * expected(noise(5, 2)))
    assert_all_close(tc.nn.state_dict(net), tc.nn.state_dict(expected))
    assert_close(net.doubled_bias, 2 * expected.layers.up.bias)
    assert (net.twice(net.WIDTH), net.encode.__doc__) == (4, "To the code.")
    assert_close(net.eval().forward(x), expected.eval()(noise(5, 2)))
    assert not hasattr(net, "sample")


class Thermostat(tc.nn.Module):
    def __init__(self):
        self._scale, self.level = 1.0, tc.nn.Buffer([1.0])

    @property
    def temperature(self):
        return 1 / self._scale

    @temperature.setter
    def temperature(self, value):
        self._scale = 1 / value

    def rise(self):
        self.level = tc.add(self.level, 1)

    def forward(self, x):
        return tc.mul(tc.mul(x, self.level), self._scale)


def test_a_setter_and_a_method_without_a_result_take_effect(place):
    net = tc.nn.build(Thermostat(), place)
    net.temperature = 0.25
    net.rise()
    net.rise()
    assert net.temperature == 0.25
    assert tc.to_numpy(net(tc.ones(1, backend=place))).tolist() == [12]
    with pytest.raises(AttributeError):
        tc.nn.build(Coder(), place).doubled_bias = 0


def test_a_method_is_differentiated_natively_and_by_call(framework):
    net, z = tc.nn.build(Coder(), framework), tc.asarray(noise(5, 3), framework)
    _, native = loss_and_gradients(net.layers.down, lambda _: tc.sum(tc.sin(net.decode(z))))
    found = tc.grad(lambda own: tc.sum(tc.sin(tc.nn.call(net.decode, own, z))))(
        tc.nn.parameters(net)
    )
    assert_all_close({name: found[f"layers.down.{name}"] for name in native}, native)


def test_built_containers_are_indexed(backend):
    net = tc.nn.build(Coder(), backend)
    assert list(net.layers) == net.layers.keys() == ["up", "down"] and "up" in net.layers
    assert net.layers["down"] is net.layers.down is net.layers.values()[1]
    assert len(net.norm) == 3 and net.norm[0].num_features == 3 and net.norm[-1] is tc.tanh
    with pytest.raises(tc.ArgumentError, match="cannot change once it is built"):
        net.norm.append(tc.sin)
    with pytest.raises(TypeError):
        net[0]


def test_a_module_dict_is_edited_as_a_dict_is():
    layers = tc.nn.ModuleDict([("b", tc.sin), ("a", tc.nn.Linear(1, 1))])
    layers.update(tc.nn.ModuleDict({"c": tc.nn.Linear(1, 1, bias=False), "b": tc.cos}))
    del layers["a"]
    assert layers.items()[0] == ("b", tc.cos) and len(layers) == 2
    assert list(tc.nn.state_dict(tc.nn.build(layers, "numpy"))) == ["c.weight"]
    with pytest.raises(KeyError):
        layers["a"]


def test_parameters_follow_the_model_and_have_no_history(place):
    net = tc.nn.build(tc.nn.Linear(1, 1), place)
    own = tc.nn.parameters(net)
    tc.nn.load_state_dict(net, {"weight": [[2.0]], "bias": [3.0]})
    value, gradients = tc.value_and_grad(tc.nn.call, 1)(net, own, tc.asarray([5.0], place))
    assert_all_close({"value": value, **gradients}, {"value": [13], "weight": [[5]], "bias": [1]})
    for x in (value, *own.values(), *gradients.values()):
        assert not getattr(x, "requires_grad", False) and getattr(x, "parent", None) is None


def test_a_step_draws_and_counts_once_whenever_its_results_are_read(array):
    model = tc.nn.Sequential(tc.nn.BatchNorm1d(50), tc.nn.Dropout(0.5))
    net, x = tc.nn.build(model, array.backend), array(noise(2, 50))
    optimizer, steps = tc.optim.SGD(net, lr=0.1), []

    def loss(own):
        out = tc.nn.call(net, own, x)
        return tc.sum(out), {"out": out, "kept": tc.sum(tc.ne(out, 0), 0), "name": "text"}

    for _ in range(3):
        before = tc.nn.state_dict(net)["0.bias"]
        (value, aux), gradients = tc.value_and_grad(loss, has_aux=True)(tc.nn.parameters(net))
        optimizer.step(gradients)
        steps.append((value, aux, gradients, before - tc.nn.state_dict(net)["0.bias"]))
    for value, aux, gradients, change in steps:
        assert_close(tc.mul(value, 1), tc.sum(aux["out"]))
        assert_close(gradients["0.bias"], 2 * tc.to_numpy(aux["kept"]))
        assert_close(gradients["0.bias"], 10 * change)
        assert aux["name"] == "text" and tc.dtype_of(aux["kept"]) == "int64"
    assert not np.array_equal(*tc.to_numpy([step[1]["kept"] for step in steps[:2]]))
    assert tc.nn.state_dict(net)["0.num_batches_tracked"] == 3


def test_some_weights_are_trained_beside_others(place):
    net, x = tc.nn.build(tc.nn.LayerNorm(2, eps=0), place), tc.asarray([0.0, 1.0], place)
    own = {"bias": tc.nn.parameters(net)["bias"]}
    value, gradients = tc.value_and_grad(lambda own: tc.sum(tc.nn.call(net, own, x) ** 2))(own)
    tc.optim.SGD(net, lr=1).step(gradients)
    assert_close(tc.add(value, 0), 2)
    assert_all_close(tc.nn.state_dict(net), {"weight": [1, 1], "bias": [2, -2]})
    if place == "nnabla":
        with pytest.raises(tc.UnsupportedError, match="keep no graph to differentiate"):
            value.backward()


def test_gradients_by_parameters_nest(place):
    net, x = tc.nn.build(tc.nn.Linear(1, 1, bias=False), place), tc.asarray([2.0], place)
    tc.nn.load_state_dict(net, {"weight": [[3.0]]})

    def outer(own):
        value, gradients = tc.value_and_grad(lambda own: tc.nn.call(net, own, x) ** 2)(own)
        return tc.sum(value) + tc.sum(gradients["weight"])

    assert_close(tc.grad(outer)(tc.nn.parameters(net))["weight"], [[24 + 8]])


def test_a_hook_sees_the_sum_over_calls_and_ties(place):
    first, second = tc.nn.Linear(1, 1, bias=False), tc.nn.Linear(1, 1, bias=False)
    first.weight = second.weight = tc.nn.Parameter([[2.0]])
    net, seen = tc.nn.build(tc.nn.Sequential(first, second), place), []
    handle = tc.nn.grad_hook(net, "1.weight", lambda g: seen.append(tc.to_numpy(g).item()) or -g)

    def loss(own):
        x = tc.recompute(lambda x: tc.nn.call(net, own, x), tc.asarray([1.0], place))
        return tc.nn.call(net, own, x)

    assert_close(tc.grad(loss)(tc.nn.parameters(net))["0.weight"], [[-32]])
    if place == "torch":
        assert_close(tc.grad(loss)(tc.nn.parameters(net))["0.weight"], [[-32]])
        assert pickle.loads(pickle.dumps(net))(torch.ones(1)) == 4
    handle.remove()
    assert_close(tc.grad(loss)(tc.nn.parameters(net))["0.weight"], [[32]])
    assert set(seen) == {32}


EDITS = {
    "native layer": lambda net, nn: setattr(net.layers, "down", nn.Linear(3, 2)),
    "hook": lambda net, nn: net.layers.down.register_forward_hook(lambda m, x, y: y * 2),
    "hook on the whole": lambda net, nn: net.register_forward_hook(lambda m, x, y: y * 2),
    "pruned": lambda net, nn: prune.l1_unstructured(net.layers.down, "weight", 0.5),
    "parametrized": lambda net, nn: parametrizations.weight_norm(net.layers.down),
}


@pytest.mark.parametrize(
    ("name", "edit"), [*(("torch", edit) for edit in EDITS), ("oneflow", "native layer")]
)
def test_call_follows_native_edits(name, edit):
    net, x = tc.nn.build(Coder(), name), tc.asarray(noise(5, 2), name)
    EDITS[edit](net, importlib.import_module(name).nn)
    tc.nn.grad_hook(net, "layers.up.weight", tc.neg)
    held = list(net.parameters())
    value, gradients = tc.value_and_grad(lambda own: tc.sum(tc.sin(tc.nn.call(net, own, x))))(
        tc.nn.parameters(net)
    )
    assert all(x is y for x, y in zip(held, net.parameters(), strict=True))
    expected_value, expected = loss_and_gradients(net, lambda net: tc.sum(tc.sin(net(x))))
    assert_close(value, expected_value)
    assert_all_close(gradients, expected)


@pytest.fixture(scope="module")
def source():
    nn = torch.nn
    native = nn.Sequential(nn.Linear(3, 3, False), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, 3))
    native[3].weight = native[0].weight
    native[1].bias.requires_grad = False
    return native, tc.capture(native, (torch.tensor(noise(6, 3)),))


def test_a_port_trains_as_its_source_does(place, source):
    native, net = copy.deepcopy(source[0]), source[1].build(place)
    ours, theirs = tc.optim.AdamW(net, 0.05), torch.optim.AdamW(native.parameters(), 0.05)

    def loss(own, x):
        return tc.sum(tc.sin(tc.recompute(tc.nn.call, net, own, x)))

    for step in range(3):
        x = noise(6, 3, seed=step)
        ours.step(tc.grad(loss)(tc.nn.parameters(net), tc.asarray(x, place)))
        theirs.zero_grad()
        native(torch.tensor(x)).sin().sum().backward()
        theirs.step()
    assert_all_close(tc.nn.state_dict(net), native.state_dict())


def test_the_new_layers_are_ported():
    layers = tc.nn.InstanceNorm1d(2, track_running_stats=True), tc.nn.RMSNorm(4), tc.nn.Identity()
    net, x = tc.nn.build(tc.nn.Sequential(*layers), "numpy"), noise(3, 2, 4)
    port = tc.port(net, (x,), to="torch")
    assert_close(port(torch.tensor(x)), net(x))
    assert_all_close(tc.nn.state_dict(port), tc.nn.state_dict(net))


def test_loading_without_strict_returns_what_did_not_match(backend):
    net = tc.nn.build(tc.nn.LayerNorm(1), backend)
    missing, unexpected = tc.nn.load_state_dict(net, {"bias": [2.0], "other": [1.0]}, strict=False)
    assert (missing, unexpected) == (["weight"], ["other"])
    with pytest.raises(tc.ArgumentError, match="'bias' must have shape"):
        tc.nn.load_state_dict(net, {"bias": [2.0, 3.0]}, strict=False)
    assert_array_equal(list(tc.nn.state_dict(net).values()), [[1], [2]])


def test_bad_calls_are_refused():
    net, x = tc.nn.build(Coder(), "numpy"), noise(5, 2)
    for call, message in [
        (lambda: tc.nn.call(Coder(), {}, x), "call: net must come from tc.nn.build"),
        (lambda: tc.nn.call(net, x), "call: parameters must be a dict; got a tensor"),
        (lambda: tc.nn.call(net.norm, tc.nn.parameters(net), x), "must have the model's names"),
        (lambda: tc.nn.parameters(torch.nn.Linear(1, 1)), "parameters: net must come from"),
        (lambda: tc.value_and_grad(tc.sin)(x), "value_and_grad: fn must return one number"),
        (lambda: tc.value_and_grad(tc.sum, has_aux=True)(x), "fn must return a pair"),
    ]:
        with pytest.raises(tc.ArgumentError, match=message):
            call()
