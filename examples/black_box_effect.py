"""Recovers the settings of a NumPy audio effect by gradient descent, with gradients from SPSA."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

import tensorcompat as tc

SETTINGS = (1.8, 0.6)


def overdrive(signal: Any, settings: Any) -> Any:
    """The black box. It sees one row, as NumPy arrays."""
    drive, mix = settings
    return mix * np.tanh(drive * signal) + (1 - mix) * signal


class Pedal(tc.nn.Module):
    def __init__(self, workers: int) -> None:
        super().__init__()
        self.effect = tc.spsa(overdrive, samples=2, workers=workers, seed=0)
        self.drive, self.mix = tc.nn.Parameter(1.0), tc.nn.Parameter(0.3)

    def forward(self, dry: Any) -> Any:
        settings = tc.stack([self.drive, self.mix])
        return self.effect(dry, tc.broadcast_to(settings, (dry.shape[0], 2)))


def fit(backend: str, steps: int = 120, workers: int = 0) -> Any:
    dry = np.random.default_rng(0).uniform(-2, 2, (4, 64)).astype("float32")
    wet = tc.asarray([overdrive(row, SETTINGS) for row in dry], backend, dtype="float32")
    batch = tc.asarray(dry, backend)
    net = tc.nn.build(Pedal(workers), backend)
    optimizers = {"drive": tc.optim.SGD(net, lr=25.0), "mix": tc.optim.SGD(net, lr=2.0)}

    def loss(weights: Any) -> Any:
        return tc.mse_loss(tc.nn.call(net, weights, batch), wet)

    for _ in range(steps):
        for name, gradient in tc.grad(loss)(tc.nn.parameters(net)).items():
            optimizers[name].step({name: gradient})
    return tc.to_numpy(tc.stack([net.drive, net.mix]))


def main(backend: str = "numpy") -> None:
    print("true settings:", SETTINGS, "recovered:", fit(backend))


if __name__ == "__main__":
    main(*sys.argv[1:])
