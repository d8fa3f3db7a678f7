"""Small versions of real architectures, on every target."""

import copy

import nnabla.solvers
import oneflow
import pytest
import torch
from torch import nn

import tensorcompat as tc
from support import torch_zoo
from support.torch_sources import TARGETS, assert_close, assert_verified, captured, nodes, run

# Inputs of sizes that no capture has seen.
UNSEEN = {
    "resnet": lambda: {"pixel_values": torch.randn(6, 3, 24, 24)},
    "bert": lambda: {
        "input_ids": torch.randint(40, (1, 16)),
        "attention_mask": torch.ones(1, 16).long(),
    },
    "gpt2": lambda: {
        "input_ids": torch.randint(40, (6, 1)),
        "attention_mask": torch.ones(6, 1).long(),
    },
    "whisper": lambda: {
        "input_features": torch.randn(6, 8, 20),
        "decoder_input_ids": torch.randint(40, (6, 13)),
    },
    "wav2vec2": lambda: {"input_values": torch.randn(6, 333)},
}


@pytest.mark.filterwarnings("ignore:output.past_key_values")
@pytest.mark.parametrize("name", UNSEEN)
def test_it_ports_to_every_target(name):
    torch.manual_seed(0)
    source, inputs, dynamic = getattr(torch_zoo, name)()
    model = captured(source.eval(), inputs, dynamic)
    assert set(model.weights) >= set(source.state_dict())
    assert nodes(model, "train") != nodes(model, "eval")
    assert_verified(model, TARGETS)
    unseen = UNSEEN[name]()
    assert_close(run(model.build("numpy"), "numpy", **unseen)[0], source(**unseen)[0])


@pytest.mark.filterwarnings("ignore:output.past_key_values")
def test_gradient_checkpointing_gives_regions():
    torch.manual_seed(0)
    source, inputs, _ = torch_zoo.gpt2()
    source.gradient_checkpointing_enable()
    model = captured(source, {**inputs, "use_cache": False})
    inside = {at.module for *_, at in model._program.graphs["train"].walk() if at.regions}
    assert "transformer.h.0.mlp.c_fc" in inside
    assert "lm_head" not in inside


def step_with_optimizer(framework):
    def step(net, loss_of):
        trained = [parameter for parameter in net.parameters() if parameter.requires_grad]
        optimizer = framework.optim.SGD(trained, lr=0.5)
        loss_of(net).backward()
        optimizer.step()

    return step


def step_with_solver(net, loss_of):
    solver = nnabla.solvers.Sgd(0.5)
    solver.set_parameters(net.get_parameters())
    loss = loss_of(net)
    loss.forward()
    solver.zero_grad()
    loss.backward()
    solver.update()


def step_by_hand(net, loss_of):
    parameters = net.get_parameters()
    gradients = tc.grad(lambda given: loss_of(lambda x: net(x, parameters=given)))(parameters)
    for name, gradient in gradients.items():
        parameters[name] -= 0.5 * gradient


STEPS = {
    "torch": step_with_optimizer(torch),
    "oneflow": step_with_optimizer(oneflow),
    "nnabla": step_with_solver,
    "numpy": step_by_hand,
}


def test_one_step_of_each_optimiser_moves_the_weights_as_in_the_source():
    torch.manual_seed(0)
    layers = [nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.GELU(), nn.Linear(4, 4), nn.Linear(4, 4)]
    source, x = nn.Sequential(*layers), torch.randn(6, 2, 6)
    source[4].weight = source[3].weight
    source[0].bias.requires_grad_(False)
    model, before = captured(source, (x[:1],)), copy.deepcopy(source.state_dict())

    def loss_on(backend):
        return lambda net: tc.mean(tc.square(run(net, backend, x)))

    STEPS["torch"](source, loss_on("torch"))
    for backend, step in STEPS.items():
        net = model.build(backend)
        step(net, loss_on(backend))
        for name, found in tc.nn.state_dict(net).items():
            assert_close(
                found - before[name].numpy(), source.state_dict()[name] - before[name], 1e-3
            )
