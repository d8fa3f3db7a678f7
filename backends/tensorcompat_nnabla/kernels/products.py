"""Matrix products."""

from __future__ import annotations

import nnabla.functions as F

from tensorcompat.extend import Tensor
from tensorcompat_nnabla.kernels.movement import reshape, with_rank
from tensorcompat_nnabla.kernels.tables import KERNELS


@KERNELS.register("matmul")
def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if b.ndim == 2:
        return F.affine(a, b, base_axis=a.ndim - 1)
    rank = max(a.ndim, b.ndim)
    return F.batch_matmul(with_rank(a, rank), with_rank(b, rank))


def repeated_rows(row: Tensor, count: int) -> Tensor:
    """A matrix of equal rows. A product is faster than a broadcast, and its gradient more exact."""
    return F.affine(F.constant(1, (count, 1)), reshape(row, (1, row.size)))


@KERNELS.register("linear")
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    outputs, inputs = weight.shape
    count, shape = x.size // inputs, (*x.shape[:-1], outputs)
    # `affine` would need the weight transposed, which takes longer than a small batch's product.
    out = F.batch_matmul(reshape(x, (1, count, inputs)), with_rank(weight, 3), transpose_b=True)
    out = reshape(out, shape)
    return out if bias is None else F.add2(out, reshape(repeated_rows(bias, count), shape))
