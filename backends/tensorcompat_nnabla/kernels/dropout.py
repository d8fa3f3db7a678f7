"""Dropout and random numbers."""

from __future__ import annotations

import nnabla.functions as F

from tensorcompat.extend import Tensor
from tensorcompat_nnabla.kernels.tables import KERNELS

KERNELS["uniform"] = lambda like, shape: F.rand(0, 1, shape)


@KERNELS.register("dropout")
def _dropout(x: Tensor, *, p: float) -> Tensor:
    # The product of two Variables is slow, so this selects. Times 0, NaN and infinity give NaN.
    kept = F.greater_equal_scalar(F.rand(0, 1, x.shape), p)
    return F.where(kept, F.mul_scalar(x, 1 / (1 - p)), F.mul_scalar(x, 0))
