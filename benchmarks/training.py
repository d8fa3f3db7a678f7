"""A training step of one model, as a multiple of the same model written in each framework."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from measuring import time_ratio

import tensorcompat as tc

RATE, FEATURES = 0.01, 16
Step = Callable[[], float]


def add_layers(model: Any, nn: Any, width: int) -> None:
    """tc.nn, torch.nn and oneflow.nn take the same arguments."""
    model.first = nn.Conv1d(FEATURES, width, 5, padding=2)
    model.batch_norm = nn.BatchNorm1d(width)
    model.second = nn.Conv1d(width, width, 5, stride=2, padding=2)
    model.layer_norm = nn.LayerNorm(width)
    model.gru = nn.GRU(width, width)
    model.head = nn.Linear(width, FEATURES)


def loss_of(model: Any, library: Any, x: Any, y: Any) -> Any:
    hidden = library.relu(model.second(library.relu(model.batch_norm(model.first(x)))))
    states, _ = model.gru(model.layer_norm(library.permute(hidden, (2, 0, 1))))
    return library.mean(library.square(library.sub(model.head(states), y)))


class Portable(tc.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        add_layers(self, tc.nn, width)

    def forward(self, x: Any, y: Any) -> Any:
        return loss_of(self, tc, x, y)


def eager_steps(name: str, net: Any, width: int, x: Any, y: Any) -> tuple[Step, Step]:
    framework = importlib.import_module(name)
    native = framework.nn.Module()
    add_layers(native, framework.nn, width)
    native.load_state_dict(dict(net.state_dict()))

    def stepper(model: Any, forward: Callable[[], Any]) -> Step:
        optimizer = framework.optim.SGD(model.parameters(), lr=RATE)

        def step() -> float:
            optimizer.zero_grad()
            (loss := forward()).backward()
            optimizer.step()
            if name == "oneflow":
                framework._oneflow_internal.eager.Sync()
            return float(loss.item())

        return step

    return stepper(net, lambda: net(x, y)), stepper(
        native, lambda: loss_of(native, framework, x, y)
    )


def nnabla_steps(net: Any, width: int, x: Any, y: Any) -> tuple[Step, Step]:
    import nnabla.functions as F
    import nnabla.solvers

    weights = tc.nn.state_dict(net)
    parameters: dict[str, Any] = {}

    def trained(array: Any) -> Any:
        parameters[str(len(parameters))] = made = tc.asarray(array, "nnabla", requires_grad=True)
        return made

    def of_layer(layer: str, *shape: int, order: tuple[str, str] = ("weight", "bias")) -> list[Any]:
        arrays = [weights[f"{layer}.{name}"] for name in order]
        return [trained(array.reshape(shape or array.shape)) for array in arrays]

    statistics = [tc.asarray(np.full((1, width, 1), at, "float32"), "nnabla") for at in (0, 1)]
    hidden = F.convolution(x, *of_layer("first"), pad=(2,))
    affine = of_layer("batch_norm", 1, width, 1, order=("bias", "weight"))
    hidden = F.relu(F.batch_normalization(hidden, *affine, *statistics))
    hidden = F.relu(F.convolution(hidden, *of_layer("second"), pad=(2,), stride=(2,)))
    affine = of_layer("layer_norm", 1, 1, width, order=("bias", "weight"))
    hidden = F.layer_normalization(F.transpose(hidden, (2, 0, 1)), *affine, batch_axis=[0, 1])
    joined = np.hstack([weights["gru.weight_ih_l0"], weights["gru.weight_hh_l0"]])
    of_input, of_state = (weights[f"gru.bias_{side}_l0"].reshape(3, -1) for side in ("ih", "hh"))
    bias = np.vstack([of_input[:2] + of_state[:2], of_input[2], of_state[2]])
    start = F.constant(0, (1, 1, x.shape[0], width))
    states, _ = F.gru(
        hidden, start, trained(joined.reshape(1, 3, width, -1)), bias=trained(bias[None, None])
    )
    out = F.affine(states, trained(weights["head.weight"].T), trained(weights["head.bias"]), 2)

    def stepper(loss: Any, own: dict[str, Any]) -> Step:
        solver = nnabla.solvers.Sgd(RATE)
        solver.set_parameters(own)

        def step() -> float:
            solver.zero_grad()
            loss.forward(clear_no_need_grad=True)
            loss.backward(clear_buffer=True)
            solver.update()
            return float(loss.d)

        return step

    native_loss = F.mean(F.squared_error(out, y))
    return stepper(net(x, y), net.get_parameters()), stepper(native_loss, parameters)


def steps(name: str, width: int) -> tuple[Step, Step]:
    batch, generator = max(width // 8, 2), np.random.default_rng(0)
    x = tc.asarray(generator.standard_normal((batch, FEATURES, width), "float32"), name)
    y = tc.asarray(generator.standard_normal(((width + 1) // 2, batch, FEATURES), "float32"), name)
    net = tc.nn.build(Portable(width), name, seed=0)
    return (
        nnabla_steps(net, width, x, y) if name == "nnabla" else eager_steps(name, net, width, x, y)
    )


def rows(width: int = 128, seconds: float = 8) -> Iterator[tuple[str, float]]:
    for name in ("torch", "oneflow", "nnabla"):
        ours, native = steps(name, width)
        assert math.isclose(ours(), native(), rel_tol=1e-4), "the models differ"
        yield name, time_ratio(ours, native, seconds)
