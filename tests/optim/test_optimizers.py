"""tc.optim against torch.optim, on every backend."""

import copy
import functools
import inspect
import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import tensorcompat as tc
from support.nn_helpers import assert_all_close, assert_close, noise
from tensorcompat.extend import load_backend


def add_layers(model, nn):
    model.first, model.norm = nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4)
    model.second, model.tied, model.head = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 2)
    model.sometimes, model.never = nn.Linear(4, 2), nn.Linear(1, 1)
    model.tied.weight = model.second.weight
    model.head.bias.requires_grad = False


def predict(model, tanh, x, step):
    hidden = tanh(model.tied(tanh(model.second(model.norm(model.first(x))))))
    return model.head(hidden) + model.sometimes(hidden) if step % 3 == 1 else model.head(hidden)


class Model(tc.nn.Module):
    """It has weights that are tied, frozen, used in some steps and never used, and statistics."""

    def __init__(self):
        add_layers(self, tc.nn)

    def forward(self, x, step):
        return predict(self, tc.tanh, x, step)


def batch(step):
    return noise(8, 3, seed=step), noise(8, 2, seed=step)


def loss(weights, net, step):
    x, y = (tc.asarray(array, like=weights["head.weight"]) for array in batch(step))
    return tc.mse_loss(tc.nn.call(net, weights, x, step), y)


def train(net, optimizer, steps):
    values = []
    for step in steps:
        value, gradients = tc.value_and_grad(loss)(tc.nn.parameters(net), net, step)
        optimizer.step(tc.optim.clip_by_norm(gradients, 0.7))
        optimizer.lr *= 0.95
        values.append(value)
    return np.array(tc.to_numpy(values))


SETTINGS = {
    "AdamW": ("AdamW", {}),
    "AdamW-all": ("AdamW", {"betas": (0.3, 0.8), "weight_decay": 0.5, "amsgrad": True}),
    "Adam": ("Adam", {"eps": 0.01, "weight_decay": 0.1, "maximize": True}),
    "Adam-decoupled": ("Adam", {"weight_decay": 0.3, "decoupled_weight_decay": True}),
    "SGD": ("SGD", {}),
    "SGD-dampened": ("SGD", {"momentum": 0.8, "dampening": 0.3, "maximize": True}),
    "SGD-nesterov": ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
}


def started(case, backend):
    net, (kind, options) = tc.nn.build(Model(), backend, seed=0), SETTINGS[case]
    return net, getattr(tc.optim, kind)(net, lr=0.02, **options)


@functools.cache
def plain_training(case, steps):
    native, (kind, options) = torch.nn.Module(), SETTINGS[case]
    add_layers(native, torch.nn)
    weights = tc.nn.state_dict(started(case, "numpy")[0])
    native.load_state_dict({name: torch.tensor(x) for name, x in weights.items()})
    optimizer = getattr(torch.optim, kind)(native.parameters(), lr=0.02, **options)
    values = []
    for step in range(steps):
        x, y = map(torch.tensor, batch(step))
        optimizer.zero_grad()
        value = torch.nn.functional.mse_loss(predict(native, torch.tanh, x, step), y)
        value.backward()
        torch.nn.utils.clip_grad_norm_(native.parameters(), 0.7)
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.95
        values.append(value.item())
    return values, native.state_dict()


@pytest.mark.parametrize("case", SETTINGS)
def test_steps_give_the_weights_of_plain_torch(backend, case):
    steps = 20 if case == "AdamW" else 6
    (net, optimizer), (values, weights) = started(case, backend), plain_training(case, steps)
    assert_close(train(net, optimizer, range(steps)), values, 1e-5)
    assert_all_close(tc.nn.state_dict(net), weights, 1e-5)


def test_they_do_under_auto_forward():
    with load_backend("nnabla").mode("auto_forward"):
        test_steps_give_the_weights_of_plain_torch("nnabla", "AdamW-all")


@pytest.mark.parametrize("kind", ["SGD", "Adam", "AdamW"])
def test_the_arguments_are_those_of_torch(kind):
    def described(namespace):
        _, *found = inspect.signature(getattr(namespace, kind)).parameters.values()
        left_out = ("foreach", "fused", "capturable", "differentiable")
        return [(each.name, each.default, each.kind) for each in found if each.name not in left_out]

    assert described(tc.optim) == described(torch.optim)


@pytest.mark.parametrize(
    ("case", "before", "after", "suffix"),
    [
        ("AdamW-all", "nnabla", "torch", "safetensors"),
        ("AdamW-all", "torch", "oneflow", "npz"),
        ("Adam", "numpy", "nnabla", "safetensors"),
        ("SGD-dampened", "oneflow", "numpy", "h5"),
    ],
)
def test_training_resumes_on_another_backend(tmp_path, case, before, after, suffix):
    net, optimizer = started(case, before)
    train(net, optimizer, range(3))
    tc.save_weights(tmp_path / f"net.{suffix}", tc.nn.state_dict(net))
    tc.save_weights(tmp_path / f"optimizer.{suffix}", optimizer.state_dict())
    net = tc.nn.build(Model(), after, seed=1)
    optimizer = type(optimizer)(net)
    tc.nn.load_state_dict(net, tc.load_weights(tmp_path / f"net.{suffix}"))
    optimizer.load_state_dict(tc.load_weights(tmp_path / f"optimizer.{suffix}"))
    train(net, optimizer, range(3, 6))
    assert_all_close(tc.nn.state_dict(net), plain_training(case, 6)[1], 1e-5)


def ones_for(net):
    return {name: tc.ones_like(x) for name, x in tc.nn.parameters(net).items()}


def test_a_step_shares_no_memory_with_its_gradients_or_a_saved_state(backend):
    net = tc.nn.build(tc.nn.Linear(2, 2), backend)
    optimizer, gradients = tc.optim.SGD(net, momentum=0.5), ones_for(net)
    optimizer.step(gradients)
    state = optimizer.state_dict()
    optimizer.step(gradients)
    optimizer.load_state_dict(state)
    optimizer.step(gradients)
    assert_array_equal(tc.to_numpy(gradients["bias"]), [1, 1])
    assert_array_equal(state["state.bias.momentum_buffer"], [1, 1])
    assert_array_equal(optimizer.state_dict()["state.bias.momentum_buffer"], [1.5, 1.5])


@pytest.mark.parametrize("name", ["torch", "oneflow"])
def test_a_gradient_may_be_any_view(name):
    values = noise(6, 6)
    views = [lambda x: x[:3, :3].T, lambda x: x[3:, :3], lambda x: tc.broadcast_to(x[1, 1], (3, 3))]
    nets = [tc.nn.build(tc.nn.Linear(3, 3, False), on, seed=0) for on in (name, "numpy")]
    for net, x in zip(nets, (tc.asarray(values, name), values), strict=True):
        optimizer = tc.optim.AdamW(net, lr=0.1)
        for view in views:
            optimizer.step({"weight": view(x)})
    assert_close(nets[0].weight, nets[1].weight, 1e-6)


@pytest.mark.parametrize("mode", ["static", "auto_forward"])
def test_on_nnabla_what_was_computed_from_the_weights_keeps_their_values(mode):
    with load_backend("nnabla").mode(mode):
        net = tc.nn.build(tc.nn.LayerNorm(1), "nnabla")
        optimizer, own = tc.optim.SGD(net, lr=1), tc.nn.parameters(net)
        average, outputs = tc.zeros(1, backend="nnabla"), []
        for _ in range(3):
            optimizer.step(dict.fromkeys(own, tc.ones(1, backend="nnabla")))
            average = 0.5 * average + 0.5 * own["weight"]
            outputs.append(tc.nn.call(net, own, average))
            outputs.append(tc.mul(tc.reshape(tc.stop_gradient(own["bias"]), (1, 1)), 2))
        tc.nn.load_state_dict(net, {"weight": [7.0], "bias": [8.0]})
        found = [x.item() for x in tc.to_numpy([average, *outputs, *own.values()])]
    assert found == [-1.25, -1, -2, -2, -4, -3, -6, 7, 8]


def test_torch_notices_a_step_between_its_forward_and_backward_pass():
    net = tc.nn.build(tc.nn.LayerNorm(2), "torch")
    out = net(torch.tensor([0.0, 1.0], requires_grad=True)).sum()
    tc.optim.AdamW(net).step(ones_for(net))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.backward()


def test_scalar_and_empty_weights_are_trained(array):
    model = tc.nn.Module()
    model.scalar, model.empty = tc.nn.Parameter(1.0), tc.nn.Parameter(np.zeros((0, 2), "float32"))
    net = tc.nn.build(model, array.backend)
    optimizer = tc.optim.AdamW(net, lr=0.25, weight_decay=0)
    for _ in range(2):
        gradients = {"scalar": array(3.0), "empty": array(np.zeros((0, 2), "float32"))}
        optimizer.step(tc.optim.clip_by_norm(gradients, 1.0))
        optimizer.load_state_dict(optimizer.state_dict())
    assert_close(tc.nn.state_dict(net)["scalar"], np.float32(0.5))


def test_a_weight_without_a_gradient_is_left_alone(backend):
    net, optimizer = started("AdamW-all", backend)
    before = tc.nn.state_dict(net)
    gradients = tc.grad(loss)(tc.nn.parameters(net), net, 0)
    assert_array_equal(tc.to_numpy(gradients["never.bias"]), [0])
    del gradients["first.weight"]
    gradients["head.weight"] = None
    gradients["never.bias"] += 1
    optimizer.step(gradients)
    after = tc.nn.state_dict(net)
    for name in ("first.weight", "head.weight", "never.weight", "sometimes.bias"):
        assert_array_equal(after[name], before[name])
        assert f"state.{name}.step" not in optimizer.state_dict()
    assert after["never.bias"] < before["never.bias"]


def test_a_loss_that_ignores_its_weights_is_refused(backend):
    net = tc.nn.build(tc.nn.Linear(2, 1), backend)
    gradients = tc.grad(lambda _: net(tc.ones(2, backend=backend)))(tc.nn.parameters(net))
    with pytest.raises(tc.ArgumentError, match=r"used none of the weights.*tc\.nn\.call"):
        tc.optim.SGD(net).step(tc.optim.clip_by_norm(gradients, 1))


def test_bad_gradients_are_refused_and_change_nothing(backend):
    net, optimizer = started("AdamW", backend)
    before, good = tc.nn.state_dict(net), ones_for(net)
    other = "torch" if backend == "numpy" else "numpy"
    for bad, message in [
        ({"absent": good["norm.bias"]}, "names of parameters; got 'absent'"),
        ({"norm.running_mean": good["norm.bias"]}, "names of parameters"),
        ({"head.bias": good["sometimes.bias"]}, "'head.bias' is frozen"),
        ({"tied.weight": good["second.weight"]}, "tied weights must have one gradient"),
        ({"never.bias": good["norm.bias"]}, r"must have shape \(1,\); got \(4,\)"),
        ({"never.bias": tc.ones(1, backend=other)}, "must be of one framework"),
        ({"never.bias": tc.asarray([1], backend)}, "must have a floating-point dtype"),
        ({"never.bias": 1.0}, "must be a tensor; got float"),
    ]:
        with pytest.raises(tc.ArgumentError, match=rf"AdamW\.step: .*{message}"):
            optimizer.step(good | bad)
    with pytest.raises(tc.ArgumentError, match="must be a dict by name; got list"):
        optimizer.step(list(good.values()))
    assert_all_close(tc.nn.state_dict(net), before, 0)
    assert all(name.startswith("settings.") for name in optimizer.state_dict())


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("SGD", {"lr": -1}, "lr must be at least 0"),
        ("SGD", {"lr": math.nan}, "lr must be finite"),
        ("SGD", {"lr": "1e-3"}, "lr must be a number"),
        ("SGD", {"nesterov": True}, "nesterov needs a momentum"),
        ("Adam", {"betas": 0.9}, "betas must be two numbers"),
        ("Adam", {"betas": (0.9, 1)}, "each of betas must be at least 0 and below 1"),
        ("AdamW", {"amsgrad": 1}, "amsgrad must be True or False"),
    ],
)
def test_bad_settings_are_refused_at_first_and_later(kind, options, message):
    net, make = tc.nn.build(Model(), "numpy"), getattr(tc.optim, kind)
    with pytest.raises(tc.ArgumentError, match=f"{kind}: {message}"):
        make(net, **options)
    with pytest.raises(tc.ArgumentError, match=f"{kind}: {message}"):
        setattr(make(net), *next(iter(options.items())))


def test_other_mistakes_are_refused():
    net = tc.nn.build(Model(), "numpy")
    with pytest.raises(AttributeError, match="no setting 'learning_rate'; it has lr, "):
        tc.optim.Adam(net).learning_rate = 0.1
    for wrong, message in [
        (Model(), "Model, which is only a description"),
        (tc.nn.parameters(net), "must come from tc.nn.build or tc.port; got dict"),
        (tc.nn.build(tc.nn.Identity(), "numpy"), "must have a parameter that is trained"),
    ]:
        with pytest.raises(tc.ArgumentError, match=message):
            tc.optim.Adam(wrong)


def test_a_state_that_does_not_fit_gets_one_error_and_changes_nothing():
    net, optimizer = started("AdamW", "numpy")
    train(net, optimizer, range(1))
    before = optimizer.state_dict()
    state = before | {"settings.lr": np.array(5.0), "state.norm.bias.exp_avg": np.ones(2), "x": 1}
    del state["state.head.weight.exp_avg_sq"]
    with pytest.raises(tc.ArgumentError) as caught:
        optimizer.load_state_dict(state)
    for problem in (
        "exp_avg_sq' is missing",
        "'x' is unexpected",
        "must have shape (4,); got (2,)",
    ):
        assert problem in str(caught.value)
    with pytest.raises(tc.ArgumentError, match=r"'settings\.momentum' is missing"):
        tc.optim.SGD(net).load_state_dict(before)
    assert_all_close(optimizer.state_dict(), before, 0)


def test_the_optimiser_follows_a_model_that_is_copied_converted_or_edited():
    net = tc.nn.build(tc.nn.Linear(2, 2), "torch")
    optimizer = tc.optim.Adam(net, lr=0.5)
    optimizer.step(ones_for(net))
    before = tc.nn.state_dict(net)
    twin, other = copy.deepcopy((net, optimizer))
    other.step(ones_for(twin.double()))
    assert_close(twin.bias, before["bias"] - 0.5)
    assert_all_close(tc.nn.state_dict(net), before, 0)
    assert other.state_dict()["state.bias.exp_avg"].dtype == np.float64
    net.bias = torch.nn.Parameter(torch.ones(1))
    with pytest.raises(tc.ArgumentError, match=r"'bias' had shape \(2,\) in earlier steps"):
        optimizer.step(ones_for(net))


@pytest.mark.parametrize(("limit", "order"), [(1, 2), (100, 2), (2, 1), (0.5, math.inf)])
def test_clipping_is_that_of_torch(array, limit, order):
    arrays = [noise(3, 2), noise(), np.zeros(2, "float32")]
    native = [torch.zeros(x.shape, requires_grad=True) for x in arrays]
    for parameter, x in zip(native, arrays, strict=True):
        parameter.grad = torch.tensor(x)
    torch.nn.utils.clip_grad_norm_(native, limit, order)
    found = tc.optim.clip_by_norm({"a": [*map(array, arrays)], "b": None}, limit, order)
    assert found["b"] is None
    for ours, parameter in zip(found["a"], native, strict=True):
        assert_close(ours, parameter.grad, 1e-6)


def test_bad_clipping_is_refused():
    for arguments, message in [
        ((tc.ones(1), -1), "max_norm must be at least 0"),
        ((tc.ones(1), 1, 0), "norm_type must be above 0"),
        (([1.0], 1), "each gradient must be a tensor"),
        (([torch.ones(1), tc.ones(1)], 1), "gradient 0 and gradient 1 must be of one framework"),
    ]:
        with pytest.raises(tc.ArgumentError, match=f"clip_by_norm: {message}"):
            tc.optim.clip_by_norm(*arguments)
