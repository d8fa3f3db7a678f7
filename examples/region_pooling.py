"""Pools a fixed grid of features from each box, where the boxes are in image coordinates."""

from __future__ import annotations

import sys
from typing import Any

import tensorcompat as tc

# Each row is the image's index in the batch, then left, top, right and bottom.
BOXES = [[0, 2.0, 3.0, 21.0, 17.0], [1, -4.0, 8.5, 12.0, 35.0]]


def pool_regions(features: Any, *, sampling_ratio: int = 2, aligned: bool = True) -> Any:
    """The feature map is a quarter of the image's size."""
    boxes = tc.asarray(BOXES, like=features)
    return tc.roi_align(features, boxes, (2, 3), 0.25, sampling_ratio, aligned)


def main(backend: str = "numpy") -> None:
    features = tc.reshape(tc.arange(128.0, backend=backend), (2, 1, 8, 8))
    for aligned in (False, True):
        print(f"{aligned=}:", tc.to_numpy(pool_regions(features, aligned=aligned)).tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
