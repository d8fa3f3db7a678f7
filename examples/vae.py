"""A variational autoencoder learns images of bars. It is trained, saved, resumed and sampled."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import tensorcompat as tc

SIDE, HIDDEN, LATENT = 6, 64, 6
BATCH, STEPS, RATE = 64, 400, 1e-2


class Autoencoder(tc.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = tc.nn.Sequential(
            tc.nn.Linear(SIDE * SIDE, HIDDEN, bias=False), tc.nn.BatchNorm1d(HIDDEN), tc.silu
        )
        self.heads = tc.nn.ModuleDict(
            {"mean": tc.nn.Linear(HIDDEN, LATENT), "log_variance": tc.nn.Linear(HIDDEN, LATENT)}
        )
        self.decoder = tc.nn.Sequential(
            tc.nn.Linear(LATENT, HIDDEN), tc.silu, tc.nn.Linear(HIDDEN, SIDE * SIDE)
        )

    def encode(self, images: Any) -> tuple[Any, Any]:
        features = self.encoder(tc.flatten(images, 1))
        return self.heads["mean"](features), self.heads["log_variance"](features)

    def decode(self, z: Any) -> Any:
        """The logit of each pixel."""
        return tc.reshape(self.decoder(z), (-1, SIDE, SIDE))

    def forward(self, images: Any) -> tuple[Any, Any, Any]:
        mean, log_variance = self.encode(images)
        z = tc.add(mean, tc.mul(tc.exp(tc.mul(log_variance, 0.5)), tc.randn_like(mean)))
        return self.decode(z), mean, log_variance


def batch(step: int) -> Any:
    """Each image has one bar across and one down."""
    rows, columns = np.eye(SIDE)[np.random.default_rng(step).integers(SIDE, size=(2, BATCH))]
    return np.maximum(rows[:, :, None], columns[:, None, :]).astype("float32")


def loss(weights: Any, net: Any, images: Any) -> tuple[Any, dict[str, Any]]:
    """The negated evidence lower bound of an image, and its two parts."""
    logits, mean, log_variance = tc.nn.call(net, weights, images)
    error = tc.binary_cross_entropy_with_logits(logits, images, reduction="sum")
    terms = tc.sub(tc.add(tc.square(mean), tc.expm1(log_variance)), log_variance)
    parts = {"error": tc.div(error, BATCH), "divergence": tc.div(tc.sum(terms), 2 * BATCH)}
    return tc.add(parts["error"], parts["divergence"]), parts


def train(backend: str, folder: Path, until: int) -> tuple[Any, list[dict[str, Any]]]:
    """Goes on from the checkpoint in `folder`, if there is one, and leaves a new one."""
    net = tc.nn.build(Autoencoder(), backend, seed=0)
    optimizer, start = tc.optim.Adam(net, lr=RATE), 0
    if (folder / "model.safetensors").exists():
        tc.nn.load_state_dict(net, tc.load_weights(folder / "model.safetensors"))
        state = tc.load_weights(folder / "optimizer.safetensors")
        start = int(state.pop("steps"))
        optimizer.load_state_dict(state)
    loss_and_gradients, history = tc.value_and_grad(loss, has_aux=True), []
    for step in range(start, until):
        images = tc.asarray(batch(step), backend)
        with tc.seeded(step):  # A resumed run gets the noise that an unbroken one would.
            (_, parts), gradients = loss_and_gradients(tc.nn.parameters(net), net, images)
        optimizer.step(gradients)
        history.append(parts)
    state = {**optimizer.state_dict(), "steps": start + len(history)}
    tc.save_weights(folder / "optimizer.safetensors", state)
    tc.save_weights(folder / "model.safetensors", tc.nn.state_dict(net))
    return net, tc.to_numpy(history)


def main(backend: str = "numpy", steps: int | str = STEPS) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for until in (int(steps) // 2, int(steps)):
            net, history = train(backend, Path(folder), until)
            print(f"step {until}:", ", ".join(f"{name} {x:.2f}" for name, x in history[-1].items()))
    images = tc.to_numpy(net.decode(tc.randn(5, LATENT, backend=backend))) > 0
    for row in range(SIDE):
        print("   ".join("".join(np.where(image[row], "#", ".")) for image in images))


if __name__ == "__main__":
    main(*sys.argv[1:])
