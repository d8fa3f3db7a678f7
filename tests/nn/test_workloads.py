"""The examples of layers, against the same models in plain torch.nn."""

import copy
import functools
import importlib
import runpy
from pathlib import Path
from types import SimpleNamespace

import nnabla
import nnabla.communicators
import nnabla.solvers
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import tensorcompat as tc
from support.nn_helpers import assert_all_close, assert_close, loss_and_gradients, noise

EXAMPLES = Path(__file__).parents[2] / "examples"


@functools.cache
def example(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def with_weights_of(model, native):
    weights = tc.nn.state_dict(tc.nn.build(model, "numpy", seed=0))
    native.load_state_dict({name: torch.tensor(x) for name, x in weights.items()})
    return native


@pytest.mark.parametrize("name", ["modules", "source_separation"])
def test_it_runs_as_a_program(name, backend, capsys):
    example(name).main(backend)
    printed = capsys.readouterr().out
    assert printed and "nan" not in printed


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.empty(2))
        self.front = nn.Sequential(
            nn.Conv1d(2, 8, 3, padding="same", dilation=2, groups=2),
            nn.Tanh(),
            nn.Conv1d(8, 8, 4, stride=2, padding=1, bias=False),
            nn.BatchNorm1d(8),
            nn.ReLU(),
        )
        self.gru = nn.GRU(8, 4, num_layers=2, batch_first=True, bidirectional=True)
        self.norm = nn.LayerNorm(8)
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        states, _ = self.gru(self.norm(self.front(x).transpose(1, 2)))
        return self.head(self.norm(states)) * self.scale


@functools.cache
def plain_training(steps):
    module = example("modules")
    native, losses = with_weights_of(module.Tagger(), Tagger()), []
    optimizer = torch.optim.SGD(native.parameters(), lr=module.RATE)
    for step in range(steps):
        x, y = map(torch.tensor, module.batch(step))
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(native(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, native.state_dict()


def eager_trainer(net, backend):
    optimizer = importlib.import_module(backend).optim.SGD(
        net.parameters(), lr=example("modules").RATE
    )

    def step(x, y):
        loss = tc.mse_loss(net(tc.asarray(x, backend)), tc.asarray(y, backend))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def static_trainer(net, backend):
    inputs, targets = (tc.asarray(array, backend) for array in example("modules").batch(0))
    graph, solver = tc.mse_loss(net(inputs), targets), nnabla.solvers.Sgd(example("modules").RATE)
    solver.set_parameters(net.get_parameters())

    def step(x, y):
        inputs.d, targets.d = x, y
        graph.forward(clear_no_need_grad=True)
        solver.zero_grad()
        graph.backward(clear_buffer=True)
        solver.update()
        return float(graph.d)

    return step


@pytest.mark.parametrize(
    ("name", "native_trainer"),
    [
        *((name, None) for name in ("numpy", "torch", "oneflow", "nnabla")),
        ("torch", eager_trainer),
        ("oneflow", eager_trainer),
        ("nnabla", static_trainer),
    ],
)
def test_training_follows_plain_torch(name, native_trainer):
    steps = 50 if native_trainer else 3
    module, (expected, state) = example("modules"), plain_training(steps)
    net = tc.nn.build(module.Tagger(), name, seed=0)
    step = (native_trainer or module.trainer)(net, name)
    assert_allclose([step(*module.batch(number)) for number in range(steps)], expected, rtol=1e-3)
    assert_all_close(tc.nn.state_dict(net), state, 1e-3)


def test_the_model_learns():
    losses, _ = plain_training(50)
    assert np.mean(losses[-5:]) < 0.7 * np.mean(losses[:5])


@pytest.mark.parametrize("name", ["torch", "oneflow"])
def test_two_ranks_give_the_weights_of_one_process(name):
    module, native = example("data_parallel"), nn.Module()
    native.body = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.Tanh())
    native.head, native.bonus, native.spare = (nn.Linear(4, 1) for _ in range(3))
    start = copy.deepcopy(with_weights_of(module.Regressor(), native).state_dict())
    optimizer = torch.optim.SGD(native.parameters(), lr=module.RATE)
    of_first_rank = torch.tensor([[1.0]] * 5 + [[0.0]] * 5)
    for step in range(module.STEPS):
        x, y = map(
            torch.tensor, map(np.vstack, zip(*(module.shard(step, r) for r in (0, 1)), strict=True))
        )
        features = native.body(x)
        optimizer.zero_grad()
        out = native.head(features) + of_first_rank * native.bonus(features)
        nn.functional.mse_loss(out, y).backward()
        optimizer.step()
    assert not torch.allclose(native.bonus.weight, start["bonus.weight"], atol=1e-3)
    first, second = module.train(name)
    assert_all_close(first, native.state_dict(), 1e-5)
    assert_all_close(second, first, 0)


def test_the_cpu_wheel_of_nnabla_has_no_communicator():
    for kind in ("DataParallelCommunicator", "MultiProcessCommunicator"):
        with pytest.raises(RuntimeError, match="could not be found"):
            getattr(nnabla.communicators, kind)(nnabla.get_current_context())


def plain_separator():
    def dense(inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs))

    native = nn.Module()
    native.register_buffer("window", torch.empty(32))
    native.branches = nn.ModuleList(nn.Module() for _ in range(4))
    for branch in native.branches:
        for name in ("input_mean", "input_scale", "output_scale", "output_mean"):
            setattr(branch, name, nn.Parameter(torch.empty(17)))
        branch.encoder, branch.lstm = dense(34, 8), nn.LSTM(8, 4, 2, bidirectional=True)
        branch.hidden, branch.decoder = dense(16, 8), dense(8, 34)
    return native


def separate(native, mixture):
    window = torch.hann_window(32)
    spectrum = torch.stft(mixture.flatten(0, 1), 32, 16, window=window, return_complex=True)
    magnitude = spectrum.abs().reshape(len(mixture), 34, -1).permute(2, 0, 1)
    encoded = (
        sum(
            branch.encoder(
                ((magnitude + branch.input_mean.tile(2)) * branch.input_scale.tile(2)).flatten(0, 1)
            ).tanh()
            for branch in native.branches
        ).reshape(-1, len(mixture), 8)
        / 4
    )
    remembered = sum(branch.lstm(encoded)[0] for branch in native.branches) / 4
    context, waves = torch.cat([encoded, remembered], -1).flatten(0, 1), []
    for branch in native.branches:
        bins = branch.decoder(branch.hidden(context).relu()).reshape(len(encoded), -1, 17)
        mask = (bins * branch.output_scale + branch.output_mean).relu().permute(1, 2, 0)
        waves.append(torch.istft(mask * spectrum, 32, 16, window=window, length=mixture.shape[-1]))
    return torch.stack(waves).reshape(4, *mixture.shape)


def test_source_separation(backend):
    model, mixture, sources = (
        example("source_separation").Separator(),
        noise(2, 2, 64),
        noise(4, 2, 2, 64),
    )
    native, net = with_weights_of(model, plain_separator()), tc.nn.build(model, backend, seed=0)
    x, y = tc.asarray(mixture, backend), tc.asarray(sources, backend)
    loss, gradients = loss_and_gradients(net, lambda net: tc.sum(tc.square(tc.sub(net(x), y))))
    expected_loss, expected = loss_and_gradients(
        native,
        lambda _: (separate(native, torch.tensor(mixture)) - torch.tensor(sources)).square().sum(),
    )
    assert_close(loss, expected_loss)
    # Batch norm cancels a shift of its input, so that gradient is rounding error alone.
    scale = max(np.abs(gradient).max() for gradient in expected.values())
    for name, gradient in expected.items():
        assert_allclose(gradients[name], gradient, rtol=1e-3, atol=1e-5 * scale, err_msg=name)
    assert_close(net.eval()(x), separate(native.eval(), torch.tensor(mixture)))
