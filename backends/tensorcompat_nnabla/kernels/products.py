"""Matrix products."""

from __future__ import annotations

import nnabla.functions as F

from tensorcompat.extend import Tensor
from tensorcompat_nnabla.kernels.movement import with_rank
from tensorcompat_nnabla.kernels.tables import KERNELS


@KERNELS.register("matmul")
def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if b.ndim == 2:
        return F.affine(a, b, base_axis=a.ndim - 1)
    rank = max(a.ndim, b.ndim)
    return F.batch_matmul(with_rank(a, rank), with_rank(b, rank))
