"""Dropout and random numbers."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Tensor
from tensorcompat_torch.kernels.tables import FLOATS, KERNELS, shortcut

KERNELS.update(
    uniform=lambda like, shape: torch.rand(shape, dtype=torch.float32, device=like.device),
    dropout=lambda x, p: torch.dropout(x, p, True),
)


@shortcut("dropout", FLOATS)
def _dropout_shortcut(x: Tensor, p: float = 0.5, training: bool = True) -> Any:
    if type(p) is float and type(training) is bool and 0 <= p <= 1:
        return torch.dropout(x, p, True) if training else x
    return NotImplemented
