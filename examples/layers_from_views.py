"""Max pooling and convolution, each as a strided view and one more op."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import tensorcompat as tc


def patches(images: Any, size: Sequence[int], step: int) -> Any:
    """The 6-d view (batch, channel, row, column, patch row, patch column)."""
    batch, channels, height, width = images.shape
    counts = ((height - size[0]) // step + 1, (width - size[1]) // step + 1)
    *outer, down, across = tc.strides(images)
    strides = (*outer, down * step, across * step, down, across)
    return tc.as_strided(images, (batch, channels, *counts, *size), strides)


def max_pool(images: Any, size: int, step: int) -> Any:
    return tc.amax(patches(images, (size, size), step), (-2, -1))


def convolve(images: Any, filters: Any, step: int = 1) -> Any:
    return tc.einsum("ncyxij,ocij->noyx", patches(images, tuple(filters.shape)[2:], step), filters)


def main(backend: str = "numpy") -> None:
    images = tc.reshape(tc.arange(16.0, backend=backend), (1, 1, 4, 4))
    print("pooled:", tc.to_numpy(max_pool(images, 2, 2)).tolist())
    print("convolved:", tc.to_numpy(convolve(images, tc.ones(1, 1, 3, 3, like=images))).tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
