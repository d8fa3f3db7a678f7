"""ResNet-50 ported to OneFlow, over the same network in OneFlow's own layers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import oneflow as flow
import torchvision
from measuring import print_table, time_ratios
from oneflow import nn

import tensorcompat as tc


def normed(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[Any]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            *normed(inputs, width, 1),
            nn.ReLU(),
            *normed(width, width, 3, stride),
            nn.ReLU(),
            *normed(width, 4 * width, 1),
        )
        changes = inputs != 4 * width
        self.shortcut = nn.Sequential(*(normed(inputs, 4 * width, 1, stride) if changes else ()))

    def forward(self, x: Any) -> Any:
        return flow.relu(self.main(x) + self.shortcut(x))


def native_resnet50() -> Any:
    layers, inputs = [*normed(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for width, count in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(count):
            layers.append(Bottleneck(inputs, width, 2 if block == 0 and width > 64 else 1))
            inputs = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


def rows() -> Iterator[tuple[str, float]]:
    tc.manual_seed(0)
    source, image = (
        torchvision.models.resnet50().eval(),
        np.random.default_rng(0).random((2, 3, 224, 224), np.float32),
    )
    net = tc.capture(source, (tc.asarray(image[:1, :, :64, :64], "torch"),), {0: (2, 3)}).build(
        "oneflow"
    )
    native, x = native_resnet50().eval(), flow.tensor(image)
    # Both list their layers in the same order.
    native.load_state_dict(dict(zip(native.state_dict(), net.state_dict().values(), strict=True)))
    wait = flow._oneflow_internal.eager.Sync
    with flow.no_grad():
        expected = native(x).numpy()
        np.testing.assert_allclose(net(x).numpy(), expected, atol=1e-4 * np.abs(expected).max())
        (ratio,) = time_ratios([lambda: net(x)], lambda: native(x), 0, wait)
    yield "ResNet-50, inference", ratio

    def step(model: Any) -> None:
        model.zero_grad()
        model(crop).square().mean().backward()

    net.train(), native.train()
    for side in (224, 112):
        crop = x[:, :, :side, :side].contiguous()
        (ratio,) = time_ratios([lambda: step(net)], lambda: step(native), 30, wait)
        yield f"ResNet-50, forward and backward, at {side} by {side}", ratio


if __name__ == "__main__":
    print_table(("Work", "Measured"), rows())
