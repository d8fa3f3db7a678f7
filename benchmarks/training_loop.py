"""A step of examples/language_model.py on torch, over the same step written in plain torch."""

from __future__ import annotations

import math
import runpy
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from measuring import keep_freed_memory, time_ratio
from torch import nn

import tensorcompat as tc

EXAMPLE = Path(__file__).parents[1] / "examples" / "language_model.py"
example = SimpleNamespace(**runpy.run_path(str(EXAMPLE)))
Step = Callable[[], float]


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(width)
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.RMSNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.dropout = nn.Dropout(example.DROPOUT)

    def forward(self, x: Any) -> Any:
        heads = self.project(self.attention_norm(x)).reshape(*x.shape[:2], 3, example.HEADS, -1)
        mixed = F.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4), is_causal=True)
        x = x + self.dropout(self.merge(mixed.transpose(1, 2).flatten(2)))
        return x + self.dropout(self.mlp(x))


class LanguageModel(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(len(example.ALPHABET), width)
        self.positions = nn.Embedding(example.CONTEXT, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)))
        self.norm = nn.RMSNorm(width)
        self.head = nn.Linear(width, len(example.ALPHABET), bias=False)
        self.characters.weight = self.head.weight

    def forward(self, tokens: Any) -> Any:
        x = self.characters(tokens) * 8.0 + self.positions(torch.arange(tokens.shape[1]))
        return self.head(self.norm(self.blocks(x)))


def steps(width: int, depth: int) -> tuple[Step, Step]:
    net = tc.nn.build(example.LanguageModel(width, depth), "torch", seed=0)
    native = LanguageModel(width, depth)
    native.load_state_dict(net.state_dict())
    ours, theirs = tc.optim.AdamW(net, 1e-4), torch.optim.AdamW(native.parameters(), 1e-4)
    tokens, targets = map(torch.tensor, example.batch(0))

    def our_step() -> float:
        return float(example.train_step(net, ours, tokens, targets))

    def native_step() -> float:
        theirs.zero_grad()
        loss = F.cross_entropy(native(tokens).flatten(0, 1), targets.flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(native.parameters(), 1.0)
        theirs.step()
        return float(loss.item())

    # They are compared without dropout, whose masks differ.
    net.eval(), native.eval()
    for _ in range(3):
        assert math.isclose(our_step(), native_step(), rel_tol=1e-4), "the steps differ"
    net.train(), native.train()
    return our_step, native_step


def rows(seconds: float = 8) -> Iterator[tuple[str, float]]:
    keep_freed_memory()
    for width, depth in ((example.WIDTH, example.DEPTH), (256, 4)):
        ratio = time_ratio(*steps(width, depth), seconds, clock=time.process_time)
        yield f"{depth} blocks of width {width}", ratio
