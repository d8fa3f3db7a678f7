"""How long a capture takes, with all its checks."""

from __future__ import annotations

import time
from collections.abc import Iterator

import torch
import torchvision
from measuring import print_table

import tensorcompat as tc


def rows() -> Iterator[tuple[str, float]]:
    torch.manual_seed(0)
    net, x = torchvision.models.resnet50(), torch.randn(1, 3, 224, 224)

    def step() -> float:
        start = time.process_time()
        net.zero_grad()
        net(x).sum().backward()
        return time.process_time() - start

    one_step = sorted(step() for _ in range(4))[1]
    tc.capture(torch.nn.Linear(2, 2), (torch.ones(2, 2),))  # Imports are no part of it.
    start = time.process_time()
    tc.capture(net.eval(), (x,))
    yield "Capturing ResNet-50, in its training steps", (time.process_time() - start) / one_step


if __name__ == "__main__":
    print_table(["Work", "Measured"], rows())
