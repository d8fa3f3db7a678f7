"""A loss between waveforms: framed energy, framed mean and first differences, at several sizes."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import tensorcompat as tc


def features(audio: Any, size: int) -> tuple[Any, Any, Any]:
    frames = tc.unfold(audio, -1, size, size // 2)
    later, earlier = (tc.getitem(frames, (..., part)) for part in (slice(1, None), slice(-1)))
    return tc.mean(tc.square(frames), -1), tc.mean(frames, -1), tc.sub(later, earlier)


def waveform_loss(estimate: Any, target: Any, sizes: Sequence[int] = (16, 64, 256)) -> Any:
    distances = [
        tc.l1_loss(ours, theirs)
        for size in sizes
        for ours, theirs in zip(features(estimate, size), features(target, size), strict=True)
    ]
    return tc.sum(tc.stack(distances))


def main(backend: str = "numpy") -> None:
    time = tc.linspace(0, 60, 1024, backend=backend)
    print("loss:", tc.to_numpy(waveform_loss(tc.sin(time), tc.cos(time))))


if __name__ == "__main__":
    main(*sys.argv[1:])
