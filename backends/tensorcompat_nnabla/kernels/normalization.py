"""Normalisations. Quirk: nnabla's own cancel unless the input is centred, and keep running sums."""

from __future__ import annotations

import math
from typing import Any

from tensorcompat.extend import Shape, Tensor, ops
from tensorcompat_nnabla import functions as F
from tensorcompat_nnabla.kernels.channels import Channels, affine_along, needs_gradient
from tensorcompat_nnabla.kernels.moments import moments_of
from tensorcompat_nnabla.kernels.movement import reshape, swap_axes
from tensorcompat_nnabla.kernels.products import repeated_rows
from tensorcompat_nnabla.kernels.reductions import RUNNING_SUM_LIMIT, detached
from tensorcompat_nnabla.kernels.tables import KERNELS

# With fewer, a column is too short to repay the fixed cost of convolving it.
_MANY_ROWS = 32


def _scale(variance: Tensor, weight: Tensor | None, eps: float) -> Tensor:
    inverse = F.pow_scalar(F.add_scalar(variance, eps), -0.5)
    return inverse if weight is None else F.mul2(inverse, weight)


def _normalized(
    channels: Channels, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    _, centred, variance = moments_of(x, channels)
    return channels.affine(centred, _scale(variance, weight, eps), bias)


@KERNELS.register("batch_norm")
def _batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float) -> Any:
    batch, count = x.shape[:2]
    if batch <= RUNNING_SUM_LIMIT and x.ndim == 2:
        return _batch_norm_of_matrix(x, weight, bias, eps)
    if channels := Channels.of(x, batch, count):
        return reshape(_normalized(channels, x, weight, bias, eps), x.shape)
    if channels := Channels.of(x, 1, count):
        swapped = swap_axes(x, 0, 1)
        out = reshape(_normalized(channels, swapped, weight, bias, eps), swapped.shape)
        return swap_axes(out, 0, 1)
    return NotImplemented


def _batch_norm_of_matrix(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    """With one value in each row of `Channels`, nnabla's own function is the faster."""
    batch, row = x.shape[0], (1, x.shape[1])
    shift = F.affine(F.constant(-1 / batch, (1, batch)), detached(x))
    centred = F.add2(x, repeated_rows(shift, batch))
    gamma = F.constant(1, row) if weight is None else reshape(weight, row)
    beta = F.constant(0, row) if bias is None else reshape(bias, row)
    unused_statistics = F.constant(0, row), F.constant(1, row)
    return F.batch_normalization(centred, beta, gamma, *unused_statistics, eps=eps)


@KERNELS.register("frozen_batch_norm")
def _frozen_batch_norm(
    x: Tensor, mean: Tensor, var: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float
) -> Any:
    if not needs_gradient(x, mean, var, weight, bias):
        return affine_along(x, 1, weight, bias, mean, var, eps)
    channels = Channels.of(x, *x.shape[:2])
    if channels is None:
        return NotImplemented
    out = channels.affine(channels.arrange(x), _scale(var, weight, eps), bias, centre=mean)
    return reshape(out, x.shape)


@KERNELS.register("group_norm")
def _group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, groups: int, eps: float
) -> Any:
    rows, channels = Channels.of(x, 1, x.shape[0] * groups), Channels.of(x, *x.shape[:2])
    if rows is None or channels is None:
        return NotImplemented
    out = _normalized(rows, x, None, None, eps)
    if weight is not None or bias is not None:
        out = channels.affine(channels.arrange(out), weight, bias)
    return reshape(out, x.shape)


@KERNELS.register("layer_norm")
def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, tail: Shape, eps: float
) -> Any:
    rows = Channels.of(x, 1, x.size // math.prod(tail))
    if rows is None:
        return NotImplemented
    return _affine_of_columns(rows, _normalized(rows, x, None, None, eps), weight, bias, x.shape)


@KERNELS.register("rms_norm")
def _rms_norm(x: Tensor, weight: Tensor | None, *, tail: Shape, eps: float) -> Any:
    rows = Channels.of(x, 1, x.size // math.prod(tail))
    if rows is None:
        return NotImplemented
    arranged = rows.arrange(x)
    out = rows.affine(arranged, _scale(rows.mean_square(arranged), None, eps))
    return _affine_of_columns(rows, out, weight, None, x.shape)


def _affine_of_columns(
    rows: Channels, x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Shape
) -> Tensor:
    """`x * weight + bias`, in `shape`. Transposing there and back beats a broadcast product."""
    width = x.size // rows.count
    columns = None if weight is None or rows.count < _MANY_ROWS else Channels.of(x, 1, width)
    if columns is None:
        out = reshape(x, shape) if weight is None else ops.mul(reshape(x, shape), weight)
        return out if bias is None else ops.add(out, bias)
    x = reshape(x, (1, rows.count, 1, width))
    if not needs_gradient(x, weight, bias):
        return reshape(affine_along(x, 3, weight, bias), shape)
    turned = swap_axes(x, 1, 3)
    out = reshape(columns.affine(columns.arrange(turned), weight, bias), turned.shape)
    return reshape(swap_axes(out, 1, 3), shape)
