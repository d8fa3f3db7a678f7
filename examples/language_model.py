"""A small transformer learns a text's characters. It is trained, saved, resumed and sampled."""

from __future__ import annotations

import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import tensorcompat as tc

TEXT = (
    "a tensor has a shape and a dtype. an op takes tensors and gives a tensor. "
    "a model is made of ops, and a loss tells how wrong the model is. "
    "a gradient tells how to change each weight, and a step makes that change. "
)
ALPHABET = sorted(set(TEXT))
TOKENS = np.array([ALPHABET.index(character) for character in TEXT * 2])
WIDTH, HEADS, DEPTH, DROPOUT = 64, 4, 2, 0.1
BATCH, CONTEXT, STEPS, WARMUP, RATE = 16, 32, 120, 10, 1e-2


class Block(tc.nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.attention_norm = tc.nn.RMSNorm(width)
        self.project = tc.nn.Linear(width, 3 * width, bias=False)
        self.merge = tc.nn.Linear(width, width)
        self.mlp = tc.nn.Sequential(
            tc.nn.RMSNorm(width),
            tc.nn.Linear(width, 4 * width),
            tc.gelu,
            tc.nn.Linear(4 * width, width),
        )
        self.dropout = tc.nn.Dropout(dropout)

    def forward(self, x: Any) -> Any:
        batch, length, _ = x.shape
        heads = tc.reshape(self.project(self.attention_norm(x)), (batch, length, 3, HEADS, -1))
        query, key, value = tc.unbind(tc.permute(heads, (2, 0, 3, 1, 4)))
        mixed = tc.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = tc.add(x, self.dropout(self.merge(tc.flatten(tc.transpose(mixed, 1, 2), 2))))
        return tc.add(x, self.dropout(self.mlp(x)))


class LanguageModel(tc.nn.Module):
    """From (batch, length) characters to the logits of the character after each."""

    def __init__(self, width: int = WIDTH, depth: int = DEPTH, dropout: float = DROPOUT) -> None:
        super().__init__()
        self.characters = tc.nn.Embedding(len(ALPHABET), width)
        self.positions = tc.nn.Embedding(CONTEXT, width)
        self.blocks = tc.nn.Sequential(*(Block(width, dropout) for _ in range(depth)))
        self.norm = tc.nn.RMSNorm(width)
        self.head = tc.nn.Linear(width, len(ALPHABET), bias=False)
        self.characters.weight = self.head.weight  # One table reads and writes characters.

    def forward(self, tokens: Any) -> Any:
        places = tc.arange(tokens.shape[1], like=tokens)
        x = tc.add(tc.mul(self.characters(tokens), 8.0), self.positions(places))
        return self.head(self.norm(self.blocks(x)))


def batch(step: int) -> tuple[Any, Any]:
    starts = np.random.default_rng(step).integers(len(TEXT), size=(BATCH, 1))
    places = starts + np.arange(CONTEXT)
    return TOKENS[places], TOKENS[places + 1]


def loss(weights: Any, net: Any, tokens: Any, targets: Any) -> Any:
    logits = tc.nn.call(net, weights, tokens)
    return tc.cross_entropy(tc.flatten(logits, 0, 1), tc.flatten(targets))


def train_step(net: Any, optimizer: Any, tokens: Any, targets: Any) -> float:
    value, gradients = tc.value_and_grad(loss)(tc.nn.parameters(net), net, tokens, targets)
    optimizer.step(tc.optim.clip_by_norm(gradients, 1.0))
    return float(tc.to_numpy(value))


def train(backend: str, folder: Path, until: int, model: Any = None) -> tuple[Any, list[float]]:
    """Goes on from the checkpoint in `folder`, if there is one, and leaves a new one."""
    net = tc.nn.build(LanguageModel() if model is None else model, backend, seed=0)
    optimizer, start = tc.optim.AdamW(net, lr=RATE, betas=(0.9, 0.95)), 0
    if (folder / "model.safetensors").exists():
        tc.nn.load_state_dict(net, tc.load_weights(folder / "model.safetensors"))
        state = tc.load_weights(folder / "optimizer.safetensors")
        start = int(state.pop("steps"))
        optimizer.load_state_dict(state)
    losses = []
    for step in range(start, until):
        optimizer.lr = RATE * min((step + 1) / WARMUP, (1 + math.cos(math.pi * step / STEPS)) / 2)
        tokens, targets = (tc.asarray(array, backend) for array in batch(step))
        with tc.seeded(step):  # A resumed run gets the dropout that an unbroken one would.
            losses.append(train_step(net, optimizer, tokens, targets))
    state = {**optimizer.state_dict(), "steps": start + len(losses)}
    tc.save_weights(folder / "optimizer.safetensors", state)
    tc.save_weights(folder / "model.safetensors", tc.nn.state_dict(net))
    return net, losses


def write(net: Any, backend: str, prompt: str, count: int, temperature: float = 0.5) -> str:
    tokens = [ALPHABET.index(character) for character in prompt]
    net.eval()
    for _ in range(count):
        logits = tc.getitem(net(tc.asarray([tokens[-CONTEXT:]], backend)), (0, -1))
        chosen = tc.multinomial(tc.softmax(tc.div(logits, temperature), -1), 1)
        tokens.append(tc.to_numpy(chosen).item())
    return "".join(ALPHABET[token] for token in tokens)


def main(backend: str = "numpy", steps: int | str = STEPS) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for until in (int(steps) // 2, int(steps)):
            net, losses = train(backend, Path(folder), until)
            print(f"up to step {until}, the loss went from {losses[0]:.3f} to {losses[-1]:.3f}")
    print(write(net, backend, "a tensor has a shape and a dtype", min(int(steps), 60)))


if __name__ == "__main__":
    main(*sys.argv[1:])
