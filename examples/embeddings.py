"""Sinusoidal embeddings of time, coordinates and positions, and spherical interpolation."""

from __future__ import annotations

import math
import sys
from typing import Any

import tensorcompat as tc


def timestep_embedding(steps: Any, width: int) -> Any:
    """Cosines, then sines, then a zero if the width is odd."""
    half = width // 2
    rates = tc.exp(tc.mul(tc.arange(half, like=steps), -math.log(10000) / half))
    angles = tc.mul(tc.unsqueeze(steps, -1), rates)
    return tc.pad(tc.cat([tc.cos(angles), tc.sin(angles)], -1), (0, width % 2))


def frequency_bands(points: Any, bands: int) -> Any:
    """Each coordinate, with its sine and cosine at `bands` doubling frequencies."""
    scaled = [tc.mul(points, 2.0**band) for band in range(bands)]
    return tc.cat([points, *(wave(x) for x in scaled for wave in (tc.sin, tc.cos))], -1)


def position_encoding(length: int, width: int, backend: str) -> Any:
    """Sines in the even columns, and cosines in the odd ones."""
    rates = tc.pow(10000.0, tc.div(tc.arange(0, width, 2, backend=backend), -width))
    angles = tc.mul(tc.unsqueeze(tc.arange(length, backend=backend), 1), rates)
    return tc.flatten(tc.stack([tc.sin(angles), tc.cos(angles)], -1), 1)


def slerp(start: Any, end: Any, fraction: float) -> Any:
    lengths = tc.mul(tc.vector_norm(start), tc.vector_norm(end))
    angle = tc.acos(tc.div(tc.sum(tc.mul(start, end)), lengths))
    first = tc.mul(start, tc.sin(tc.mul(angle, 1 - fraction)))
    return tc.div(tc.add(first, tc.mul(end, tc.sin(tc.mul(angle, fraction)))), tc.sin(angle))


def main(backend: str = "numpy") -> None:
    print("timesteps:", tc.to_numpy(timestep_embedding(tc.asarray([0, 7], backend), 5)))
    print("bands:", tc.to_numpy(frequency_bands(tc.asarray([[0.5]], backend), 2)))
    print("positions:", tc.to_numpy(position_encoding(2, 4, backend)))
    start, end = tc.unbind(tc.eye(2, backend=backend))
    print("halfway:", tc.to_numpy(slerp(start, end, 0.5)))


if __name__ == "__main__":
    main(*sys.argv[1:])
