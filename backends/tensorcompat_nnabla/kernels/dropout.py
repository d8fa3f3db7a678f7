"""Dropout and random numbers."""

from __future__ import annotations

from tensorcompat.extend import Shape, Tensor
from tensorcompat_nnabla import functions as F, settings
from tensorcompat_nnabla.kernels.tables import KERNELS


@KERNELS.register("uniform")
def _uniform(like: Tensor, *, shape: Shape) -> Tensor:
    draws = F.rand(0, 1, shape)
    # Reading a value after a pass that cleared its buffers must find the same draws.
    return draws.apply(persistent=not (draws.recompute or settings.is_eager()))


@KERNELS.register("dropout")
def _dropout(x: Tensor, *, p: float) -> Tensor:
    # The product of two Variables is slow, so this selects. Times 0, NaN and infinity give NaN.
    kept = F.greater_equal_scalar(_uniform(x, shape=x.shape), p)
    return F.where(kept, F.mul_scalar(x, 1 / (1 - p)), F.mul_scalar(x, 0))
