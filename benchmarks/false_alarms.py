"""Captures and verifies sound models under 20 seeds, and counts the failures."""

from __future__ import annotations

import argparse
import logging
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import nnabla as nn
import nnabla.parametric_functions as PF
import numpy as np
import torch
import torch.nn.functional as F
from measuring import print_table
from torchvision.models.resnet import Bottleneck

import tensorcompat as tc

TARGETS = ("numpy", "torch", "oneflow", "nnabla")
Example = tuple[Any, tuple[Any, ...]]


def residual() -> Example:
    stem = torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8), torch.nn.ReLU(), torch.nn.MaxPool2d(2)
    return torch.nn.Sequential(*stem, Bottleneck(8, 2)), (torch.randn(2, 3, 12, 12),)


def transformer() -> Example:
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)
    net = torch.nn.Sequential(torch.nn.Embedding(20, 16, padding_idx=0), layer)
    return net, (torch.randint(1, 20, (2, 6)),)


class Binary(torch.nn.Conv2d):
    """Its sums take few values, so its pooling is full of ties."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x, signs = (y + (y.sign() - y).detach() for y in (x, self.weight))
        x = F.max_pool2d(F.conv2d(x, signs * self.weight.abs().mean(), padding=1), 2)
        return F.batch_norm(x, None, None, training=True)


def binary() -> Example:
    layers = (Binary(4, 4, 3, bias=False) for _ in range(2))
    return torch.nn.Sequential(*layers), (torch.randn(2, 4, 12, 12),)


def from_nnabla() -> Example:
    scope: dict[str, Any] = {}

    def net(x: Any) -> Any:
        with nn.parameter_scope("", scope):
            y = nn.functions.relu(PF.batch_normalization(PF.convolution(x, 6, (3, 3))))
            return PF.affine(nn.functions.dropout(nn.functions.max_pooling(y, (2, 2)), 0.2), 4)

    return net, (nn.Variable.from_numpy_array(np.random.randn(2, 3, 10, 10).astype("float32")),)


MODELS: dict[str, Callable[[], Example]] = {
    "A residual block": residual,
    "A transformer layer": transformer,
    "A binary network": binary,
    "A convolutional network from nnabla": from_nnabla,
}


def failures(make: Callable[[], Example], seed: int) -> int:
    np.random.seed(seed)
    tc.manual_seed(seed)
    try:
        model = tc.capture(*make())
    except tc.PortError as error:
        print(error)
        return len(TARGETS)
    # A capture that fails in one mode, or with a variable batch, gives that up.
    if model._program.refusals or "batch" not in model._examples.sizes:
        print(model, model._program.refusals)
        return len(TARGETS)
    failed = [report for report in map(model.verify, TARGETS) if not report.ok]
    print(*failed, sep="\n", end="\n" * bool(failed))
    return len(failed)


def counts(seeds: int) -> Iterator[tuple[str, str]]:
    for label, make in MODELS.items():
        count = sum(failures(make, seed) for seed in range(seeds))
        yield label, f"{count} of {seeds * len(TARGETS)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    logging.disable(logging.INFO)  # Importing nnabla turns these on.
    warnings.simplefilter("ignore")
    print_table(["Model", "False alarms"], counts(parser.parse_args().seeds))
