"""Normalisations. Quirk: nnabla's own cancel unless the input is centred, and keep running sums."""

from __future__ import annotations

import math
from typing import Any

import nnabla.functions as F

from tensorcompat.extend import Shape, Tensor, ops
from tensorcompat_nnabla.kernels.channels import Channels
from tensorcompat_nnabla.kernels.movement import reshape
from tensorcompat_nnabla.kernels.products import repeated_rows
from tensorcompat_nnabla.kernels.reductions import detached
from tensorcompat_nnabla.kernels.tables import KERNELS


def _scale(variance: Tensor, weight: Tensor | None, eps: float) -> Tensor:
    inverse = F.pow_scalar(F.add_scalar(variance, eps), -0.5)
    return inverse if weight is None else F.mul2(inverse, weight)


def _normalized(
    channels: Channels, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    x = channels.arrange(x)
    centred = channels.affine(x, None, F.mul_scalar(channels.mean(x), -1))
    return channels.affine(centred, _scale(channels.mean_square(centred), weight, eps), bias)


@KERNELS.register("batch_norm")
def _batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float) -> Any:
    channels = Channels.of(x, *x.shape[:2])
    if channels is None:
        return NotImplemented
    if x.ndim > 2:
        return reshape(_normalized(channels, x, weight, bias, eps), x.shape)
    # With one value in each row, nnabla's own function is the faster.
    shift = F.affine(F.constant(-1 / x.shape[0], (1, x.shape[0])), detached(x))
    centred = F.add2(x, repeated_rows(shift, x.shape[0]))
    beta, gamma = (None if v is None else reshape(v, shift.shape) for v in (bias, weight))
    return F.batch_normalization(centred, beta, gamma, None, None, eps=eps)


@KERNELS.register("frozen_batch_norm")
def _frozen_batch_norm(
    x: Tensor, mean: Tensor, var: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float
) -> Any:
    channels = Channels.of(x, *x.shape[:2])
    if channels is None:
        return NotImplemented
    centred = channels.affine(channels.arrange(x), None, F.mul_scalar(mean, -1))
    return reshape(channels.affine(centred, _scale(var, weight, eps), bias), x.shape)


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
    out = reshape(_normalized(rows, x, None, None, eps), x.shape)
    out = out if weight is None else ops.mul(out, weight)
    return out if bias is None else ops.add(out, bias)


@KERNELS.register("rms_norm")
def _rms_norm(x: Tensor, weight: Tensor | None, *, tail: Shape, eps: float) -> Any:
    rows = Channels.of(x, 1, x.size // math.prod(tail))
    if rows is None:
        return NotImplemented
    arranged = rows.arrange(x)
    out = reshape(
        rows.affine(arranged, _scale(rows.mean_square(arranged), None, eps), None), x.shape
    )
    return out if weight is None else ops.mul(out, weight)
