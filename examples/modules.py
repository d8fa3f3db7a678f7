"""Convolutions, a GRU, a shared layer and a gradient hook, in one model for every backend."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import tensorcompat as tc

RATE = 0.05


class Tagger(tc.nn.Module):
    """From (batch, 2, time) to (batch, time / 2, 2)."""

    def __init__(self) -> None:
        super().__init__()
        self.front = tc.nn.Sequential(
            tc.nn.Conv1d(2, 8, 3, padding="same", dilation=2, groups=2),
            tc.tanh,
            tc.nn.Conv1d(8, 8, 4, stride=2, padding=1, bias=False),
            tc.nn.BatchNorm1d(8),
            tc.relu,
        )
        self.gru = tc.nn.GRU(8, 4, num_layers=2, batch_first=True, bidirectional=True)
        self.norm = tc.nn.LayerNorm(8)
        self.head = tc.nn.Linear(8, 2)
        self.scale = tc.nn.Buffer([1.0, 0.5])

    def forward(self, x: Any) -> Any:
        features = tc.transpose(tc.recompute(self.front, x), 1, 2)
        states, _ = self.gru(self.norm(features))
        # The layer is shared, so the gradients of its two uses add up.
        return tc.mul(self.head(self.norm(states)), self.scale)


def batch(step: int) -> tuple[Any, Any]:
    x = np.random.default_rng(step).standard_normal((8, 2, 12), "float32")
    return x, np.tanh(x[..., ::2] + x[..., 1::2]).transpose(0, 2, 1)


def trainer(net: Any, backend: str) -> Callable[[Any, Any], float]:
    """A function that takes one step on a batch, and returns the loss."""
    optimizer = tc.optim.SGD(net, lr=RATE)

    def loss(weights: Any, x: Any, y: Any) -> Any:
        return tc.mse_loss(tc.nn.call(net, weights, x), y)

    def step(x: Any, y: Any) -> float:
        x, y = tc.asarray(x, backend), tc.asarray(y, backend)
        value, gradients = tc.value_and_grad(loss)(tc.nn.parameters(net), x, y)
        optimizer.step(gradients)
        return float(tc.to_numpy(value))

    return step


def main(backend: str = "numpy") -> None:
    net = tc.nn.build(Tagger(), backend, seed=0)
    step = trainer(net, backend)
    print("losses:", np.round([step(*batch(number)) for number in range(5)], 4))
    sizes: list[float] = []
    handle = tc.nn.grad_hook(net, "norm.weight", lambda g: sizes.append(abs(tc.to_numpy(g)).max()))
    step(*batch(5))
    handle.remove()
    print("largest gradient of norm.weight:", np.round(sizes, 4))


if __name__ == "__main__":
    main(*sys.argv[1:])
