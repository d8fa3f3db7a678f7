"""Dropout and random draws."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.extend import Function, Shape, Tensor, seeded_block
from tensorcompat_nnabla import functions as F, settings, tensors
from tensorcompat_nnabla.kernels.tables import KERNELS

# Unlike the other kernels that read no operand, these give a new result in each pass.
DRAWS = ("uniform", "rand", "randn", "randint", "randperm")


def _drawn(function: Function, *arguments: Any) -> Tensor:
    # With a seed, a function has a generator of its own, which goes on from pass to pass.
    block = seeded_block()
    draws = function(*arguments, -1 if block is None else block.next_seed("nnabla") % 2**31)
    # Reading a value after a pass that cleared its buffers must find the same draws.
    return draws.apply(persistent=not (draws.recompute or settings.is_eager()))


@KERNELS.register("uniform")
def _uniform(like: Tensor, *, shape: Shape) -> Tensor:
    return _drawn(F.rand, 0, 1, shape)


@KERNELS.register("randn")
def _randn(like: Tensor, *, shape: Shape, dtype: str) -> Any:
    return NotImplemented if 0 in shape else _drawn(F.randn, 0, 1, shape)


@KERNELS.register("randint")
def _randint(like: Tensor, *, shape: Shape, low: int, high: int) -> Tensor:
    if 0 in shape:
        return tensors.empty(shape, "int64")
    tensors.require_exact(np.array([low, high - 1]))
    return _drawn(F.randint, low, high, shape)


@KERNELS.register("dropout")
def _dropout(x: Tensor, *, p: float) -> Tensor:
    # The product of two Variables is slow, so this selects. Times 0, NaN and infinity give NaN.
    kept = F.greater_equal_scalar(_uniform(x, shape=x.shape), p)
    return F.where(kept, F.mul_scalar(x, 1 / (1 - p)), F.mul_scalar(x, 0))
