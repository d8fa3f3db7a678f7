"""An STFT without an FFT, its inverse, and a multi-scale spectral loss.

`tc.stft` and `tc.istft` take this route by themselves on a backend that has no correct FFT.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import tensorcompat as tc


@functools.lru_cache(maxsize=8)
def windowed_basis(size: int) -> Any:
    """(size, bins * 2): a Hann window times each bin's cosine and negated sine."""
    angles = 2 * np.pi * np.outer(np.arange(size), np.arange(size // 2 + 1)) / size
    window = np.hanning(size + 1)[:size, None, None]
    return (window * np.stack([np.cos(angles), -np.sin(angles)], -1)).reshape(size, -1)


def stft(audio: Any, size: int, hop: int) -> Any:
    """From (batch, samples) to (batch, bins, frames, 2)."""
    frames = tc.unfold(tc.pad(audio, (size // 2, size // 2), mode="reflect"), -1, size, hop)
    basis = tc.asarray(windowed_basis(size), like=audio, dtype="float32")
    spectrum = tc.reshape(tc.matmul(frames, basis), (*tuple(frames.shape)[:2], -1, 2))
    return tc.transpose(spectrum, 1, 2)


def istft(spectrum: Any, size: int, hop: int) -> Any:
    # Each bin but the first and the last stands for its mirror image as well.
    weights = np.repeat([1, *[2] * (size // 2 - 1), 1], 2) / size
    basis = tc.asarray((windowed_basis(size) * weights).T, like=spectrum, dtype="float32")
    frames = tc.matmul(tc.flatten(tc.transpose(spectrum, 1, 2), 2), basis)
    squared_window = tc.square(tc.hann_window(size, like=spectrum))
    inside = (..., slice(size // 2, -size // 2))
    audio, envelope = (
        tc.getitem(tc.overlap_add(x, -1, hop), inside)
        for x in (frames, tc.broadcast_to(squared_window, tuple(frames.shape)[1:]))
    )
    return tc.div(audio, envelope)


def magnitude(audio: Any, size: int) -> Any:
    spectrum = tc.stft(audio, size, size // 4, window=tc.hann_window(size, like=audio))
    return tc.sqrt(tc.add(tc.sum(tc.square(spectrum), -1), 1e-4))


def spectral_loss(estimate: Any, target: Any, sizes: Sequence[int] = (32, 64, 128)) -> Any:
    distances = []
    for size in sizes:
        ours, theirs = magnitude(estimate, size), magnitude(target, size)
        distances += [tc.l1_loss(ours, theirs), tc.l1_loss(tc.log(ours), tc.log(theirs))]
    return tc.sum(tc.stack(distances))


def main(backend: str = "numpy") -> None:
    time = tc.unsqueeze(tc.linspace(0, 200, 512, backend=backend), 0)
    audio = tc.sin(time)
    error = tc.amax(tc.abs(tc.sub(istft(stft(audio, 64, 16), 64, 16), audio)))
    print("round-trip error:", tc.to_numpy(error))
    print("loss:", tc.to_numpy(spectral_loss(audio, tc.sin(tc.mul(time, 1.5)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
