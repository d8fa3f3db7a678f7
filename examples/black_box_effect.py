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


def fit(backend: str, steps: int = 120, workers: int = 0) -> Any:
    dry = np.random.default_rng(0).uniform(-2, 2, (4, 64)).astype("float32")
    wet = tc.asarray([overdrive(row, SETTINGS) for row in dry], backend, dtype="float32")
    batch = tc.asarray(dry, backend)
    effect = tc.spsa(overdrive, samples=2, workers=workers, seed=0)

    def loss(settings: Any) -> Any:
        return tc.mse_loss(effect(batch, tc.broadcast_to(settings, (len(dry), 2))), wet)

    settings = tc.asarray([1.0, 0.3], backend)
    rates = tc.asarray([25.0, 2.0], backend)
    for _ in range(steps):
        # asarray cuts the history, which would otherwise grow with each step.
        settings = tc.asarray(tc.sub(settings, tc.mul(rates, tc.grad(loss)(settings))))
    return tc.to_numpy(settings)


def main(backend: str = "numpy") -> None:
    print("true settings:", SETTINGS, "recovered:", fit(backend))


if __name__ == "__main__":
    main(*sys.argv[1:])
