"""Compares the results of two runs of one source."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from tensorcompat.extend import Tensor


def alike(found: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> bool:
    """`tolerance` is a share of each tensor's largest value."""
    if [x.shape for x in found] != [x.shape for x in expected]:
        return False
    for x, wanted in zip(found, expected, strict=True):
        scale = wanted.double().nan_to_num(0, 0, 0).abs().max() if wanted.numel() else 0
        if not torch.allclose(x.double(), wanted.double(), 0, tolerance * float(scale), True):
            return False
    return True
