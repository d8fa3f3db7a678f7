"""Matrix products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat.extend import Shape, Tensor
from tensorcompat_nnabla import functions as F, tensors
from tensorcompat_nnabla.kernels.broadcasting import expanded_in_stages
from tensorcompat_nnabla.kernels.movement import reshape, with_rank
from tensorcompat_nnabla.kernels.reductions import RUNNING_SUM_LIMIT, added, pieces
from tensorcompat_nnabla.kernels.tables import KERNELS

# Measured times for one element: of adding a bias over a plain copy, and of a transposition over a
# reshape.
_BIAS_OVER_COPY = 16
_TRANSPOSE_OVER_RESHAPE = 3
# A product sums in blocks, and the blocks in one running sum. This many equal terms lose 1e-5.
_MOST_TERMS = 2**19


@KERNELS.register("matmul")
def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if a.shape[-1] > _MOST_TERMS:
        factors = pieces(a, a.ndim - 1, _MOST_TERMS), pieces(b, b.ndim - 2, _MOST_TERMS)
        return added([_matmul(*pair) for pair in zip(*factors, strict=True)])
    if a.need_grad and b.shape[-1] > _MOST_TERMS:
        parts = [_matmul(F.identity(a), part) for part in pieces(b, b.ndim - 1, _MOST_TERMS)]
        return F.concatenate(*parts, axis=parts[0].ndim - 1)
    if b.ndim == 2 and a.ndim > 2 and b.need_grad and math.prod(a.shape[:-1]) > _MOST_TERMS:
        rows = reshape(a, (math.prod(a.shape[:-1]), a.shape[-1]))
        return reshape(_matmul(rows, b), (*a.shape[:-1], b.shape[1]))
    if b.need_grad and a.shape[-2] > _MOST_TERMS:
        parts = [_matmul(part, F.identity(b)) for part in pieces(a, a.ndim - 2, _MOST_TERMS)]
        return F.concatenate(*parts, axis=parts[0].ndim - 2)
    if b.ndim == 2:
        return F.affine(a, b, base_axis=a.ndim - 1)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return F.batch_matmul(_for_batch(a, batch), _for_batch(b, batch))


def _for_batch(x: Tensor, batch: Shape) -> Tensor:
    """Where `batch_matmul` broadcasts, its gradient is one running sum."""
    if x.need_grad and math.prod(batch) > RUNNING_SUM_LIMIT * math.prod(x.shape[:-2]):
        return expanded_in_stages(x, (*batch, *x.shape[-2:]))
    return with_rank(x, len(batch) + 2)


def repeated_rows(row: Tensor, count: int) -> Tensor:
    """A matrix of equal rows. A product is faster than a broadcast, and its gradient more exact."""
    return F.affine(F.constant(1, (count, 1)), reshape(row, (1, row.size)))


@KERNELS.register("linear")
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    outputs, inputs = weight.shape
    count = x.size // inputs
    if tensors.dtype_of(x) != "float32" or max(count, inputs, outputs) > _MOST_TERMS:
        return NotImplemented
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
