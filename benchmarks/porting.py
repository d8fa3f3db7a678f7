"""The speed and memory of ports: against the original, and as they grow."""

from __future__ import annotations

import runpy
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from measuring import in_new_process, peak_growth, print_table, time_ratio

import tensorcompat as tc
from tensorcompat.porting import exporting

Row = tuple[str, float]


def same(one: Any, other: Any) -> None:
    one, other = tc.to_numpy((one, other))
    np.testing.assert_allclose(one, other, atol=1e-4 * np.abs(other).max())


def step(net: Any, x: Any) -> None:
    net.zero_grad()
    net(x).square().mean().backward()


def against_original(name: str, source: Any, x: Any) -> Iterator[Row]:
    net = tc.port(source.eval(), (x[:1],), to="torch")
    with torch.no_grad():
        same(net(x), source(x))
        yield f"{name} rebuilt on torch", time_ratio(lambda: net(x), lambda: source(x), 4)
    net.train(), source.train()
    ratio = time_ratio(lambda: step(net, x), lambda: step(source, x), 4)
    yield "The same, forward and backward", ratio


def resnet18(x: Any) -> Any:
    """As nnabla's users write it."""
    import nnabla.functions as F
    import nnabla.parametric_functions as PF

    def conv(x: Any, name: str, channels: int, kernel: int, stride: int = 1) -> Any:
        shape, pad, strides = ((n, n) for n in (kernel, kernel // 2, stride))
        x = PF.convolution(x, channels, shape, pad, strides, with_bias=False, name=name)
        return PF.batch_normalization(x, batch_stat=False, name=name)

    x = F.max_pooling(F.relu(conv(x, "stem", 64, 7, 2)), (3, 3), (2, 2), pad=(1, 1))
    for block, channels in enumerate((64, 64, 128, 128, 256, 256, 512, 512)):
        stride = channels // x.shape[1]
        y = F.relu(conv(x, f"block{block}/first", channels, 3, stride))
        y = conv(y, f"block{block}/second", channels, 3)
        x = F.relu(y + (x if stride == 1 else conv(x, f"block{block}/shortcut", channels, 1, 2)))
    return PF.affine(F.global_average_pooling(x), 1000, name="head")


def written_code() -> Row:
    x = torch.randn(4, 3, 224, 224)
    model = tc.capture(resnet18, (tc.asarray(x[:1], "nnabla"),))
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        with torch.enable_grad():
            assert exporting.write(model, "torch", folder).ok
        net = runpy.run_path(f"{folder}/model.py")["load"]()
        by_hand = torchvision.models.resnet18().eval()
        # Both list their layers in the same order.
        by_hand.load_state_dict(
            dict(zip(by_hand.state_dict(), net.state_dict().values(), strict=True))
        )
        same(net(x), by_hand(x))
        ratio = time_ratio(lambda: net(x), lambda: by_hand(x), 6)
    return "ResNet-18 from nnabla as written code, over torchvision's", ratio


def chain(nodes: int) -> Any:
    """Each block has four nodes: two weights and two ops."""
    blocks = ((torch.nn.Linear(8, 8), torch.nn.Tanh()) for _ in range(nodes // 4))
    net = torch.nn.Sequential(*(layer for block in blocks for layer in block))
    for layer in net[::2]:
        torch.nn.init.orthogonal_(layer.weight)
    return net


def growth() -> Iterator[Row]:
    x, capture, nets = torch.randn(2, 8), [], []
    for nodes in (1000, 10000):
        source, start = chain(nodes), time.process_time()
        model = tc.capture(source, (x,))
        capture.append(time.process_time() - start)
        nets.append(model.build("torch"))
    yield "Capturing 10,000 nodes, over ten times 1,000", capture[1] / capture[0] / 10
    with torch.no_grad():
        ratio = time_ratio(lambda: nets[1](x), lambda: nets[0](x), 2) / 10
    yield "Running them", ratio


def measure_memory(work: str, path: str, backend: str) -> None:
    tc.to_numpy(tc.sin(tc.asarray([1.0], backend)))  # Imports are no part of the growth.
    tc.load(Path(path).with_name("deep"))
    if work == "load":
        print(peak_growth(lambda: tc.load(path).build(backend)))
        return
    net, x = tc.load(path).build(backend), tc.asarray(np.ones((250, 4096), np.float32), backend)
    x = x.data if backend == "nnabla" else x
    print(peak_growth(lambda: tc.to_numpy(net(x))))


def memory() -> Iterator[Row]:
    wide = tc.nn.Sequential(*(tc.nn.Linear(2048, 2048) for _ in range(8)))
    deep = tc.nn.Sequential(*[tc.sin] * 64)
    with tempfile.TemporaryDirectory() as folder:
        for name, module, size in (("deep", deep, 4096), ("wide", wide, 2048)):
            model = tc.capture(tc.nn.build(module, "numpy"), (tc.ones(1, size),))
            model.save(Path(folder, name))
        weights = sum(array.nbytes for array in model.weights.values()) / 2**20
        for backend in ("torch", "oneflow", "nnabla", "numpy"):
            (peak,) = in_new_process(__file__, "load", Path(folder, "wide"), backend)
            yield f"Peak of `load` and `build` on {backend}, over the weights", peak / weights
        for backend in ("torch", "oneflow", "nnabla", "numpy"):
            (peak,) = in_new_process(__file__, "run", Path(folder, "deep"), backend)
            yield (
                f"Tensors alive while 64 sines run on {backend}",
                peak / (250 * 4096 * 4 / 2**20),
            )


def rows() -> Iterator[Row]:
    torch.manual_seed(0)
    yield from against_original(
        "ResNet-18", torchvision.models.resnet18(), torch.randn(4, 3, 128, 128)
    )
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, 4)
    yield from against_original("A transformer encoder", encoder, torch.randn(4, 128, 256))
    yield written_code()
    yield from growth()
    yield from memory()


if __name__ == "__main__":
    if sys.argv[1:]:
        measure_memory(*sys.argv[1:])
    else:
        print_table(("Work", "Measured"), rows())
