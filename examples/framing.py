"""Cuts batched audio into normalised frames, and lists the frame indices of dilated clips."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

import tensorcompat as tc


def frames(audio: Any, size: int = 1024, hop: int = 160) -> Any:
    """From (batch, samples) to (batch, frames, size). Frame i is centred on sample i * hop."""
    windows = tc.unfold(tc.pad(audio, (size // 2, size // 2)), -1, size, hop)
    centred = tc.sub(windows, tc.mean(windows, -1, keepdim=True))
    return tc.div(centred, tc.clamp(tc.std(windows, -1, keepdim=True), min=1e-10))


def clip_indices(length: int, size: int, step: int, dilation: int, backend: str) -> Any:
    """A row of indices for each clip that fits in `length` frames. There may be none."""
    if dilation * (size - 1) >= length:
        return tc.zeros(0, size, dtype="int64", backend=backend)
    return tc.unfold(tc.arange(length, backend=backend), 0, size, step, dilation)


def main(backend: str = "numpy") -> None:
    audio = tc.asarray(np.random.default_rng(0).standard_normal((2, 4000), "float32"), backend)
    print("frames:", tuple(frames(audio).shape))
    print("clips:", tc.to_numpy(clip_indices(9, 3, 2, 2, backend)).tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
