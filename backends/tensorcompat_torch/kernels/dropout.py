"""Dropout."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Tensor
from tensorcompat_torch.generators import in_own_stream
from tensorcompat_torch.kernels.tables import FLOATS, KERNELS, shortcut


@KERNELS.register("dropout")
def _dropout(x: Tensor, *, p: float) -> Tensor:
    return in_own_stream(x.device, torch.dropout, x, p, True)


@shortcut("dropout", FLOATS)
def _dropout_shortcut(x: Tensor, p: float = 0.5, training: bool = True) -> Any:
    if type(p) is float and type(training) is bool and 0 <= p <= 1:
        return in_own_stream(x.device, torch.dropout, x, p, True) if training and p else x
    return NotImplemented
