"""Real workloads on nnabla, as a multiple of the time of plain nnabla functions, or of torch."""

from __future__ import annotations

import argparse
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

os.environ["OMP_NUM_THREADS"] = "1"

import nnabla as nn
import nnabla.functions as F
import numpy as np
import torch
import transformers
from measuring import print_table, time_ratio
from nnabla_models import PlainResNet, TransformerBlock, plain_transformer_block, training_step

import tensorcompat as tc

# Each gives the arrays that the other must match.
Pair = tuple[Callable[[], list[Any]], Callable[[], list[Any]]]


def noise(*shape: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def transformer_block(width: int) -> Pair:
    shape, heads, watched = (8, 128, width), 4, "first_norm.weight"
    x, target = (tc.asarray(noise(*shape, seed=seed), "nnabla") for seed in (0, 1))
    net = tc.nn.build(TransformerBlock(width, heads), "nnabla", seed=0)
    out, parameters = plain_transformer_block(x, tc.nn.state_dict(net), heads)
    return (
        training_step(F.mean(F.squared_error(net(x), target)), net.get_parameters(), watched),
        training_step(F.mean(F.squared_error(out, target)), parameters, watched),
    )


def stft() -> Pair:
    x = tc.asarray(noise(4, 48_000), "nnabla", requires_grad=True)
    window = tc.asarray(np.hanning(1025)[:-1], "nnabla", dtype="float32")

    def both_passes(spectrum: Any) -> Callable[[], list[Any]]:
        cotangent = nn.NdArray.from_numpy_array(noise(*spectrum.shape, seed=1))

        def run() -> list[Any]:
            x.grad.zero()
            spectrum.forward(clear_no_need_grad=True)
            values = spectrum.d.copy()
            spectrum.backward(cotangent, clear_buffer=True)
            return [values, x.g.copy()]

        return run

    native = F.stack(*F.stft(x, 1024, 256, 1024), axis=3)
    return both_passes(tc.stft(x, 1024, 256, window=window)), both_passes(native)


def whisper_encoder() -> Pair:
    config = transformers.WhisperConfig()  # Its defaults are those of Whisper-tiny.
    source = transformers.WhisperModel(config).encoder.eval()
    features = torch.from_numpy(noise(1, 80, 3000))
    net = tc.capture(source, (features,)).build("nnabla")
    x = nn.NdArray.from_numpy_array(features.numpy())

    @torch.no_grad()
    def on_torch() -> list[Any]:
        return [source(features).last_hidden_state.numpy()]

    return lambda: [tc.to_numpy(net(x)["last_hidden_state"])], on_torch


@functools.cache
def _resnet(training: bool, batch: int) -> tuple[Any, Any, PlainResNet]:
    """The input, a port of ResNet-50, and the same network in plain functions."""
    config = transformers.ResNetConfig(num_labels=1000)
    source = transformers.ResNetForImageClassification(config).train(training)
    images = noise(batch, 3, 224, 224)
    net = tc.capture(source, (torch.from_numpy(images),)).build("nnabla")
    weights = {name: x.numpy() for name, x in source.state_dict().items()}
    return tc.asarray(images, "nnabla"), net, PlainResNet(weights, config.depths, training)


def _inference(out: Any) -> Callable[[], list[Any]]:
    def run() -> list[Any]:
        out.forward(clear_buffer=True)
        return [out.d.copy()]

    return run


def resnet_graph() -> Pair:
    x, net, plain = _resnet(training=False, batch=1)
    return _inference(net(x)["logits"]), _inference(plain(x))


def resnet_calls() -> Pair:
    x, net, plain = _resnet(training=False, batch=1)
    return lambda: [tc.to_numpy(net(x.data)["logits"])], _inference(plain(x))


def resnet_training() -> Pair:
    x, net, plain = _resnet(training=True, batch=2)
    labels = tc.asarray([3, 7], "nnabla")
    native_loss = F.mean(F.softmax_cross_entropy(plain(x), F.reshape(labels, (2, 1))))
    return (
        training_step(tc.cross_entropy(net(x)["logits"], labels), net.get_parameters()),
        training_step(native_loss, plain.parameters),
    )


WORK: dict[str, Callable[[], Pair]] = {
    **{
        f"A transformer block's training step, {width} wide, over plain nnabla": (
            functools.partial(transformer_block, width)
        )
        for width in (128, 256)
    },
    "`stft` 1024/256, forward and backward, over `F.stft`": stft,
    "Whisper-tiny's encoder, ported, over torch": whisper_encoder,
    "ResNet-50, ported: a static graph's forward pass, over plain nnabla": resnet_graph,
    "ResNet-50, ported: a call on an NdArray, over plain nnabla's graph": resnet_calls,
    "ResNet-50, ported: a training step, over plain nnabla": resnet_training,
}


def require_equal(work: str, ours: list[Any], theirs: list[Any]) -> None:
    for found, right in zip(ours, theirs, strict=True):
        error = np.abs(found - right).max() / np.abs(right).max()
        assert error < 1e-3, f"{work}: the results differ by {error:.1e} of their scale"


def rows(seconds: float = 5, only: str = "") -> Iterator[tuple[str, float]]:
    """(work, our time over the other's)."""
    torch.set_num_threads(1)
    for work, prepare in WORK.items():
        if only in work:
            torch.manual_seed(0)
            ours, theirs = prepare()
            # After an update, the second loss also tells whether the gradients agreed.
            for _ in range(2):
                require_equal(work, ours(), theirs())
            yield work, time_ratio(ours, theirs, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="at least, for each row")
    parser.add_argument("--only", default="", help="the rows whose names hold this text")
    options = parser.parse_args()
    print_table(("Work", "Time ratio"), rows(options.seconds, options.only))


if __name__ == "__main__":
    main()
