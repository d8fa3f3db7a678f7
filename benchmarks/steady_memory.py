"""How far resident memory grows over 1,000 training steps of a small model, in MiB."""

from __future__ import annotations

import gc
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from measuring import in_new_process, print_table, resident

import tensorcompat as tc

# Allocators fill their pools during the first steps.
WARM_UP, STEPS, RATE = 100, 1000, 0.01
Step = Callable[[Any], float]


class Net(tc.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = tc.nn.Conv1d(4, 8, 3, padding=1, padding_mode="reflect")
        self.batch_norm, self.layer_norm = tc.nn.BatchNorm1d(8), tc.nn.LayerNorm(8)
        self.dropout, self.head = tc.nn.Dropout(0.1), tc.nn.Linear(8, 4)

    def forward(self, x: Any) -> Any:
        hidden = tc.transpose(tc.gelu(self.batch_norm(self.conv(x))), 1, 2)
        normed = self.layer_norm(hidden)
        hidden = tc.add(hidden, tc.scaled_dot_product_attention(normed, normed, normed))
        return tc.mse_loss(self.head(self.dropout(hidden)), tc.transpose(x, 1, 2))


def eager_step(name: str, net: Any) -> Step:
    optimizer = importlib.import_module(name).optim.SGD(net.parameters(), lr=RATE)

    def step(batch: Any) -> float:
        optimizer.zero_grad()
        (loss := net(tc.asarray(batch, name))).backward()
        optimizer.step()
        return float(loss.item())

    return step


def nnabla_step(net: Any, way: str, example: Any) -> Step:
    import nnabla.solvers

    nnabla.set_auto_forward(way == "auto_forward")
    solver = nnabla.solvers.Sgd(RATE)
    solver.set_parameters(net.get_parameters())
    x = tc.asarray(example, "nnabla")
    kept = net(x) if way == "one graph" else None

    def step(batch: Any) -> float:
        x.d = batch
        loss = net(x) if kept is None else kept
        value = float(tc.to_numpy(loss))
        solver.zero_grad()
        loss.backward(clear_buffer=True)
        solver.update()
        return value

    return step


def growth(name: str, kind: str, way: str) -> float:
    generator = np.random.default_rng(0)
    example = generator.standard_normal((8, 4, 32), np.float32)
    if kind == "ported":
        net = tc.port(tc.nn.build(Net(), "numpy", seed=0), (example,), to=name)
    else:
        net = tc.nn.build(Net(), name, seed=0)
    step = nnabla_step(net, way, example) if name == "nnabla" else eager_step(name, net)

    def mean_loss(steps: int) -> float:
        batches = (generator.standard_normal(example.shape, np.float32) for _ in range(steps))
        return sum(map(step, batches)) / steps

    early = mean_loss(WARM_UP)
    gc.collect()
    before = resident()
    late = mean_loss(STEPS)
    assert late < early, f"the model did not learn: its loss went from {early} to {late}"
    return resident() - before


def rows() -> Iterator[tuple[str, float]]:
    ways = [("torch", ""), ("oneflow", "")]
    ways += [("nnabla", way) for way in ("one graph", "a new graph each step", "auto_forward")]
    for name, way in ways:
        for kind in ("written", "ported"):
            (found,) = in_new_process(__file__, name, kind, way)
            yield ", ".join(filter(None, (name, way, f"a {kind} model"))), found


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(growth(*sys.argv[1:]))
    else:
        print_table(("Training", "Growth, MiB"), rows())
