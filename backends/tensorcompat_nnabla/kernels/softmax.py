"""Softmax. Quirk: nnabla's own keeps a running sum, and so serves only short axes."""

from __future__ import annotations

from typing import Any

from tensorcompat.extend import Function, Tensor
from tensorcompat_nnabla import functions as F
from tensorcompat_nnabla.kernels.channels import Channels
from tensorcompat_nnabla.kernels.elementwise import rebuilt
from tensorcompat_nnabla.kernels.movement import reshape
from tensorcompat_nnabla.kernels.reductions import (
    COTANGENT_SUM_LIMIT,
    RUNNING_SUM_LIMIT,
    detached,
    largest,
)
from tensorcompat_nnabla.kernels.tables import KERNELS


def _rows_of(x: Tensor) -> Channels | None:
    """Short blocks if the length allows, since a sum of equal cotangents drifts soonest."""
    count = x.size // x.shape[-1]
    return Channels.of(x, 1, count, RUNNING_SUM_LIMIT) or Channels.of(x, 1, count)


def _at_any_length(native: Function, on_rows: Function, longest_with_gradient: int) -> Function:
    """`on_rows(rows, shifted)` gets long last axes, less their largest values."""

    def kernel(x: Tensor, *, dim: int) -> Any:
        if x.shape[dim] <= (longest_with_gradient if x.need_grad else RUNNING_SUM_LIMIT):
            return rebuilt(native(x, dim))
        rows = _rows_of(x) if dim == x.ndim - 1 else None
        if rows is None:
            return NotImplemented
        shifted = rows.affine(rows.arrange(x), centre=largest(detached(x), (dim,)))
        return reshape(on_rows(rows, shifted), x.shape)

    return kernel


def _softmax_of_rows(rows: Channels, shifted: Tensor) -> Tensor:
    weights = rebuilt(F.exp(shifted))
    return rows.affine(weights, F.r_div_scalar(rows.sum(weights), 1))


def _log_softmax_of_rows(rows: Channels, shifted: Tensor) -> Tensor:
    return rows.affine(shifted, centre=F.log(rows.sum(rebuilt(F.exp(shifted)))))


KERNELS.update(
    softmax=_at_any_length(F.softmax, _softmax_of_rows, RUNNING_SUM_LIMIT),
    log_softmax=_at_any_length(F.log_softmax, _log_softmax_of_rows, COTANGENT_SUM_LIMIT),
)
