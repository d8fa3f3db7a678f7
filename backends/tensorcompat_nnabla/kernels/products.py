"""Matrix products."""

from __future__ import annotations

from typing import Any

from tensorcompat.extend import Tensor
from tensorcompat_nnabla import functions as F, tensors
from tensorcompat_nnabla.kernels.movement import reshape, with_rank
from tensorcompat_nnabla.kernels.tables import KERNELS

# Measured times for one element: of adding a bias over a plain copy, and of a transposition over a
# reshape.
_BIAS_OVER_COPY = 16
_TRANSPOSE_OVER_RESHAPE = 3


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
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if tensors.dtype_of(x) != "float32":
        return NotImplemented
    outputs, inputs = weight.shape
    count = x.size // inputs
    if bias is None:
        return _times_transposed(x, weight)
    if count * _BIAS_OVER_COPY < inputs:
        out = _times_transposed(x, weight)
        return F.add2(out, reshape(repeated_rows(bias, count), out.shape))
    # As the weight of one more input, which is 1, the bias needs no pass over the result. Its
    # gradient is then summed in blocks, where that of `affine`'s own bias is one running sum.
    x = F.concatenate(x, F.constant(1, (*x.shape[:-1], 1)), axis=x.ndim - 1)
    return _times_transposed(x, F.concatenate(weight, reshape(bias, (outputs, 1)), axis=1))


def _times_transposed(x: Tensor, weight: Tensor) -> Tensor:
    """`affine` needs the weight transposed, and `batch_matmul` the rest reshaped."""
    outputs, inputs = weight.shape
    count = x.size // inputs
    reshaped = 0 if x.shape == (1, count, inputs) else count * (inputs + outputs)
    if reshaped > _TRANSPOSE_OVER_RESHAPE * weight.size:
        return F.affine(x, F.transpose(weight, (1, 0)), base_axis=x.ndim - 1)
    out = F.batch_matmul(reshape(x, (1, count, inputs)), with_rank(weight, 3), transpose_b=True)
    return reshape(out, (*x.shape[:-1], outputs))
