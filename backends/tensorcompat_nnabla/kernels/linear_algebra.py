"""Inverses, determinants and linear systems, as a few functions at any size."""

from __future__ import annotations

import math
from typing import Any

from tensorcompat.extend import SINGULAR, Tensor, ops, refused_where
from tensorcompat_nnabla import functions as F, tensors
from tensorcompat_nnabla.kernels.movement import reshape
from tensorcompat_nnabla.kernels.tables import KERNELS


def _is_finite(matrices: Tensor) -> Tensor:
    return ops.all(ops.lt(ops.abs(ops.stop_gradient(matrices)), math.inf), (-2, -1))


def _as_batch(x: Tensor) -> Tensor:
    n = x.shape[-1]
    return reshape(x, (x.size // n**2, n, n))


@KERNELS.register("det")
def _det(x: Tensor) -> Any:
    # Quirk: at a singular matrix, its gradient is NaN.
    return NotImplemented if x.need_grad else reshape(F.batch_det(_as_batch(x)), x.shape[:-2])


@KERNELS.register("inv")
def _inv(x: Tensor) -> Tensor:
    out = reshape(F.batch_inv(_as_batch(x)), x.shape)
    tensors.finish(out, "float32")
    # Quirk: a singular matrix gives infinities or NaN.
    is_singular = ops.logical_and(_is_finite(x), ops.logical_not(_is_finite(out)))
    return refused_where(is_singular, out, SINGULAR)


@KERNELS.register("solve")
def _solve(a: Tensor, b: Tensor) -> Tensor:
    """A product with the inverse leaves a larger residual than elimination, until it is refined."""
    inverse = _inv(a)
    rough = ops.matmul(inverse, b)
    return ops.add(rough, ops.matmul(inverse, ops.sub(b, ops.matmul(a, rough))))
