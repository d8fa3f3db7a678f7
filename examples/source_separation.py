"""X-UMX at a small size: a stereo mixture goes in, and the waveforms of four sources come out."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

import tensorcompat as tc

SOURCES, CHANNELS, SIZE, HOP, HIDDEN = 4, 2, 32, 16, 8
BINS = SIZE // 2 + 1


def dense(inputs: int, outputs: int) -> Any:
    return tc.nn.Sequential(tc.nn.Linear(inputs, outputs, bias=False), tc.nn.BatchNorm1d(outputs))


def average(tensors: list[Any]) -> Any:
    return tc.mean(tc.stack(tensors), 0)


class Branch(tc.nn.Module):
    """The layers of one source."""

    def __init__(self) -> None:
        super().__init__()
        self.input_mean = tc.nn.Parameter(np.zeros(BINS, "float32"))
        self.input_scale = tc.nn.Parameter(np.ones(BINS, "float32"))
        self.encoder = dense(CHANNELS * BINS, HIDDEN)
        self.lstm = tc.nn.LSTM(HIDDEN, HIDDEN // 2, num_layers=2, bidirectional=True)
        self.hidden = dense(2 * HIDDEN, HIDDEN)
        self.decoder = dense(HIDDEN, CHANNELS * BINS)
        self.output_scale = tc.nn.Parameter(np.ones(BINS, "float32"))
        self.output_mean = tc.nn.Parameter(np.ones(BINS, "float32"))

    def encode(self, magnitude: Any) -> Any:
        scaled = tc.mul(tc.add(magnitude, self.input_mean), self.input_scale)
        rows = self.encoder(tc.reshape(scaled, (-1, CHANNELS * BINS)))
        return tc.reshape(tc.tanh(rows), (*magnitude.shape[:2], HIDDEN))

    def mask(self, context: Any) -> Any:
        rows = self.decoder(tc.relu(self.hidden(tc.reshape(context, (-1, 2 * HIDDEN)))))
        bins = tc.reshape(rows, (*context.shape[:2], CHANNELS, BINS))
        return tc.relu(tc.add(tc.mul(bins, self.output_scale), self.output_mean))


class Separator(tc.nn.Module):
    """From (batch, channel, sample) to (source, batch, channel, sample)."""

    def __init__(self) -> None:
        super().__init__()
        self.window = tc.nn.Buffer(np.hanning(SIZE + 1)[:-1].astype("float32"))
        self.branches = tc.nn.ModuleList(Branch() for _ in range(SOURCES))

    def forward(self, mixture: Any) -> Any:
        batch, _, length = mixture.shape
        spectrum = tc.stft(tc.reshape(mixture, (-1, length)), SIZE, HOP, window=self.window)
        spectrum = tc.reshape(spectrum, (batch, CHANNELS, BINS, -1, 2))
        real, imaginary = tc.unbind(tc.permute(spectrum, (3, 0, 1, 2, 4)), -1)
        magnitude = tc.sqrt(tc.add(tc.square(real), tc.square(imaginary)))
        phase = tc.atan2(imaginary, real)

        # The sources share what they know twice: before the LSTMs, and after them.
        encoded = average([branch.encode(magnitude) for branch in self.branches])
        remembered = average([branch.lstm(encoded)[0] for branch in self.branches])
        context = tc.cat([encoded, remembered], -1)
        masked = tc.mul(tc.stack([branch.mask(context) for branch in self.branches]), magnitude)

        parts = tc.stack([tc.mul(masked, tc.cos(phase)), tc.mul(masked, tc.sin(phase))], -1)
        spectra = tc.flatten(tc.permute(parts, (0, 2, 3, 4, 1, 5)), 0, 2)
        waves = tc.istft(spectra, SIZE, HOP, window=self.window, length=length)
        return tc.reshape(waves, (SOURCES, batch, CHANNELS, length))


def main(backend: str = "numpy") -> None:
    net = tc.nn.build(Separator(), backend, seed=0).eval()
    mixture = np.random.default_rng(0).standard_normal((1, CHANNELS, 128), "float32")
    waves = tc.to_numpy(net(tc.asarray(mixture, backend)))
    print("sources:", waves.shape, "with levels", np.round(waves.std((1, 2, 3)), 4))


if __name__ == "__main__":
    main(*sys.argv[1:])
