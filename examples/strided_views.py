"""Six common uses of strided views."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import tensorcompat as tc


def real_and_imaginary(interleaved: Any) -> tuple[Any, Any]:
    count = interleaved.shape[0] // 2
    return tc.as_strided(interleaved, (count,), (2,)), tc.as_strided(interleaved, (count,), (2,), 1)


def with_context(features: Any, reach: int) -> Any:
    """From (time, width) to each step with `reach` steps on either side of it."""
    time, width = features.shape
    padded = tc.pad(features, (0, 0, reach, reach))
    return tc.as_strided(padded, (time, 2 * reach + 1, width), (width, width, 1))


def sliding_windows(x: Any, window: Sequence[int]) -> Any:
    counts = [size - length + 1 for size, length in zip(x.shape, window, strict=True)]
    return tc.as_strided(x, (*counts, *window), tc.strides(x) * 2)


def stripes(matrices: Any, width: int) -> Any:
    """For each row i of each matrix, the `width` entries that start on the diagonal."""
    batch, _, columns = matrices.shape
    rows = min(matrices.shape[1], columns - width + 1)
    return tc.as_strided(matrices, (batch, rows, width), (tc.strides(matrices)[0], columns + 1, 1))


def ragged(buffer: Any, offsets: Sequence[int]) -> list[Any]:
    spans = itertools.pairwise(offsets)
    return [tc.as_strided(buffer, (stop - start,), (1,), start) for start, stop in spans]


def element(x: Any, position: int) -> Any:
    return tc.as_strided(x, (), (), position)


def main(backend: str = "numpy") -> None:
    line = tc.arange(6, backend=backend)
    grid = tc.reshape(line, (2, 3))
    print("halves:", tc.to_numpy(real_and_imaginary(line)))
    print("context:", tc.to_numpy(with_context(grid, 1)).tolist())
    print("windows:", tc.to_numpy(sliding_windows(grid, (2, 2))).tolist())
    print("stripes:", tc.to_numpy(stripes(tc.unsqueeze(grid, 0), 2)).tolist())
    print("ragged:", tc.to_numpy(ragged(line, (0, 2, 2, 6))))
    print("element:", tc.to_numpy(element(grid, 4)))


if __name__ == "__main__":
    main(*sys.argv[1:])
