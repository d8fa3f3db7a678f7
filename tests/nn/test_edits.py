"""An edit to a host takes effect as it would on a native model, or raises."""

import copy

import numpy as np
import oneflow as flow
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn.modules import module as modules
from torch.nn.utils import parametrizations, parametrize, prune

import tensorcompat as tc
from support.nn_helpers import noise

X = noise(6, 4)
FRAMEWORKS = {"torch": torch, "oneflow": flow}


def native(framework):
    nn = framework.nn
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 4)).eval()


@pytest.fixture(scope="module")
def model():
    return tc.capture(native(torch), (torch.tensor(X),))


def built(backend):
    nn = tc.nn
    layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), tc.tanh, nn.Linear(4, 4))
    return nn.build(layers, backend).eval()


def layer(net, name="0"):
    return getattr(net, name)


def doubled_forward(module):
    own = module.forward
    module.forward = lambda x: own(x) * 2


def zeroed(_, gradients, *__):
    return tuple(x * 0 for x in gradients)


def unpruned(net, _):
    prune.l1_unstructured(layer(net), "weight", 0.5)
    prune.remove(layer(net), "weight")


def normed(net, framework):
    framework.nn.utils.weight_norm(layer(net))
    layer(net).weight_g = framework.nn.Parameter(framework.ones(4, 1))


# By name: the edit, and whether a port follows it. A model from `tc.nn.build` follows them all.
EDITS = {
    "forward hook": (lambda n, f: layer(n).register_forward_hook(lambda m, x, y: y * 2), False),
    "pre-hook": (lambda n, f: layer(n).register_forward_pre_hook(lambda m, x: x[0] * 2), False),
    "hook on the whole": (lambda n, f: n.register_forward_hook(lambda m, x, y: y * 2), True),
    "forward": (lambda n, f: doubled_forward(layer(n)), False),
    "forward of the whole": (lambda n, f: doubled_forward(n), True),
    "layer": (lambda n, f: setattr(n, "0", f.nn.Identity().eval()), False),
    "activation": (lambda n, f: setattr(n, "2", f.nn.ReLU().eval()), False),
    "added layer": (lambda n, f: n.add_module("4", f.nn.ReLU().eval()), False),
    "eps": (lambda n, f: setattr(layer(n, "1"), "eps", 3.0), False),
    "momentum": (lambda n, f: setattr(layer(n.train(), "1"), "momentum", 0.9), False),
    "weight": (lambda n, f: setattr(layer(n), "weight", f.nn.Parameter(f.eye(4))), True),
    "buffer": (lambda n, f: setattr(layer(n, "1"), "running_mean", f.ones(4)), True),
    "no bias": (lambda n, f: setattr(layer(n), "bias", None), False),
    "other size": (lambda n, f: setattr(layer(n), "bias", f.nn.Parameter(f.ones(1))), None),
    "frozen": (lambda n, f: setattr(layer(n).weight, "requires_grad", False), True),
    "tied": (lambda n, f: setattr(layer(n), "weight", layer(n, "3").weight), True),
    "weight norm": (normed, True),
}
OF_TORCH = {
    "backward hook": (lambda n, f: layer(n, "3").register_full_backward_hook(zeroed), False),
    "backward pre-hook": (lambda n, f: layer(n).register_full_backward_pre_hook(zeroed), False),
    "pruned": (lambda n, f: prune.l1_unstructured(layer(n), "weight", 0.5), True),
    "pruned for good": (unpruned, True),
    "new weight norm": (lambda n, f: parametrizations.weight_norm(layer(n)), True),
    "parametrized": (
        lambda n, f: parametrize.register_parametrization(layer(n), "bias", f.nn.Sigmoid()),
        True,
    ),
}


def results(net, framework):
    """Of the second of two steps, so that a weight that is computed once would show."""
    optimizer = framework.optim.SGD([x for x in net.parameters() if x.requires_grad], 0.05)
    for _ in range(2):
        optimizer.zero_grad()
        y = net(framework.tensor(X, requires_grad=True))
        y.sin().sum().backward()
        optimizer.step()
    return tc.to_numpy(y), tc.to_numpy(layer(net, "1").running_mean)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("backend", "name", "is_port"),
    [
        (backend, name, is_port)
        for backend, edits in (("torch", EDITS | OF_TORCH), ("oneflow", EDITS))
        for name in edits
        for is_port in (False, True)
        if is_port or edits[name][1] is not None
    ],
)
def test_an_edit_does_what_it_does_to_a_native_model_or_raises(model, backend, name, is_port):
    framework, (edit, is_followed) = FRAMEWORKS[backend], (EDITS | OF_TORCH)[name]
    net, expected = model.build(backend) if is_port else built(backend), native(framework)
    weights = {key: framework.tensor(x) for key, x in tc.nn.state_dict(net).items()}
    expected.load_state_dict(weights)
    if is_port and not is_followed:
        with pytest.raises(tc.UnsupportedError, match="port"):
            edit(net, framework)
            results(net, framework)
        return
    for each in (net, expected):
        edit(each, framework)
    for found, wanted in zip(results(net, framework), results(expected, framework), strict=True):
        assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize("is_port", [False, True])
@pytest.mark.parametrize(
    "edit",
    [
        lambda net: delattr(net, "0"),
        lambda net: delattr(layer(net), "weight"),
        lambda net: delattr(layer(net, "1"), "running_var"),
    ],
)
def test_what_is_deleted_is_missed(model, backend, is_port, edit):
    net = model.build(backend) if is_port else built(backend)
    with pytest.raises(tc.UnsupportedError):
        edit(net)
        net(tc.asarray(X, backend))


@pytest.mark.parametrize(
    "edit",
    [
        lambda net, backend: setattr(net, "temperature", 2.0),
        lambda net, backend: setattr(layer(net, "1"), "eps", 2.0),
        lambda net, backend: setattr(layer(net), "forward", tc.sin),
        lambda net, backend: setattr(net, "0", layer(net, "3")),
        lambda net, backend: setattr(net, "0", tc.nn.build(tc.nn.Linear(4, 4), backend).eval()),
        lambda net, backend: layer(net)(tc.asarray(X, backend)),
    ],
)
def test_a_port_on_any_backend_refuses(model, backend, edit):
    net = model.build(backend)
    with pytest.raises(tc.UnsupportedError):
        edit(net, backend)
        net(tc.asarray(X, backend))


def test_a_setting_of_a_built_model_is_read_set_copied_and_ported(backend):
    net = tc.nn.build(tc.nn.Sequential(tc.nn.Dropout(0.25)), backend)
    layer(net).p *= 4
    x = tc.asarray(X, backend)
    assert not tc.to_numpy(net(x)).any()
    assert not tc.port(net, (x,), to="numpy")(X).any()
    twin = copy.deepcopy(net) if backend != "nnabla" else net
    assert layer(twin).p == 1


@pytest.mark.parametrize("kind", ["forward_hook", "forward_pre_hook", "full_backward_hook"])
def test_a_hook_for_all_modules_sees_each_layer_or_raises(model, kind):
    seen, x = [], torch.tensor(X, requires_grad=True)
    net, port = built("torch"), model.build("torch")
    with getattr(modules, f"register_module_{kind}")(lambda module, *_: seen.append(module)):
        net(x).sum().backward()
        assert set(seen) == set(net.modules())
        with pytest.raises(tc.UnsupportedError, match="registered for all modules"):
            port(x)
    modules._global_is_full_backward_hook = None
    assert port(x).shape == X.shape


@pytest.mark.parametrize("backend", FRAMEWORKS)
def test_the_ties_of_a_port_survive_a_conversion_and_cannot_be_undone(backend):
    source, framework = native(torch), FRAMEWORKS[backend]
    source[3].weight = source[0].weight
    source[3].register_buffer("mean", source[1].running_mean)
    net = tc.port(source, (torch.tensor(X),), to=backend).double()
    x = framework.tensor(X).double()
    assert_allclose(tc.to_numpy(net(x)), tc.to_numpy(source(torch.tensor(X))), atol=1e-5)
    twin = copy.deepcopy(net)
    layer(net, "3").weight = framework.nn.Parameter(framework.eye(4).double())
    layer(twin, "3").mean = framework.ones(4).double()
    for each in (net, twin):
        with pytest.raises(tc.UnsupportedError, match="are tied in this port"):
            each(x)


@pytest.mark.parametrize("backend", FRAMEWORKS)
def test_a_parameter_that_was_frozen_in_the_source_can_be_trained(backend):
    source = native(FRAMEWORKS[backend])
    source[0].weight.requires_grad = False
    x = tc.asarray(X, backend)
    net = tc.port(source, (x,), to=backend)
    for each in (source, net):
        layer(each).weight.requires_grad = True
        each(x).sum().backward()
    found, expected = (tc.to_numpy(layer(each).weight.grad) for each in (net, source))
    assert np.any(expected)
    assert_allclose(found, expected, atol=1e-5)
