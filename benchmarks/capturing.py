"""How long a capture takes, with all its checks."""

from __future__ import annotations

import copy
import time

import torch
import zoo_torch

import tensorcompat as tc


def steps() -> float:
    net, (x,), _ = zoo_torch.resnet()
    trained = copy.deepcopy(net).train()

    def step() -> float:
        start = time.process_time()
        trained.zero_grad()
        trained(x).logits.sum().backward()
        return time.process_time() - start

    one_step = min(step() for _ in range(3))
    tc.capture(torch.nn.Linear(2, 2), (torch.ones(2, 2),))  # Imports are no part of it.
    start = time.process_time()
    tc.capture(net, (x,))
    return (time.process_time() - start) / one_step


if __name__ == "__main__":
    print(f"Capturing ResNet-50 takes {steps():.0f} of its training steps.")
