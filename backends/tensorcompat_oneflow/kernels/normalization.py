"""Normalisations on the CPU.

OneFlow's batch norm cancels, keeps running sums and has no second derivative. Its layer and group
norms are built from broadcasts, which are slow. So all are made here from the parts that are both
right and fast: pairwise sums, and the inference kernel as a scale and shift for each channel.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import oneflow as flow

from tensorcompat.extend import Shape, Tensor, ops
from tensorcompat_oneflow.autodiff import apply_function
from tensorcompat_oneflow.kernels import moments
from tensorcompat_oneflow.kernels.tables import BY_RULES, KERNELS
from tensorcompat_oneflow.layout import packed, viewable

# Quirk: its gradient cubes the input, and a variance is often large enough for that to overflow.
BY_RULES.add("rsqrt")
# Up to this size, the number of calls matters more than the speed of each.
_FEW_ELEMENTS = 512
_LONGEST_ROW = 64


class Channels:
    """Works on tensors that are shaped like `x`, and on vectors with a value for each channel."""

    def __init__(self, x: Tensor) -> None:
        self._shape = tuple(x.shape)
        self.others = [0, *range(2, x.ndim)]
        self.count = x.numel() // x.shape[1]
        self.zeros = flow._C.constant([x.shape[1]], 0, dtype=x.dtype, device=x.device)
        self.ones = flow._C.constant([x.shape[1]], 1, dtype=x.dtype, device=x.device)

    @functools.cached_property
    def _summing_row(self) -> Tensor | None:
        length = math.prod(self._shape[2:])
        block = next(n for n in range(_LONGEST_ROW, 0, -1) if length % n == 0)
        if block < 4 or math.prod(self._shape) <= _FEW_ELEMENTS:
            return None
        return flow._C.constant([1, block], 1, dtype=self.ones.dtype, device=self.ones.device)

    def sum(self, x: Tensor) -> Tensor:
        """A product with ones is many times faster, and as exact while its rows are short.

        It takes a view, so `x` must be newly computed, or `viewable`.
        """
        if (row := self._summing_row) is None:
            return flow._C.reduce_sum(x, self.others, False)
        sums = flow._C.matmul(row, flow._C.reshape(x, (-1, row.shape[1])), False, True)
        return flow._C.reduce_sum(flow._C.reshape(sums, (*self._shape[:2], -1)), [0, 2], False)

    def affine(self, x: Tensor, centre: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """`(x - centre) * scale + shift`, without a gradient."""
        return flow._C.normalization(
            x, centre, self.ones, scale, shift, axis=1, epsilon=0.0, is_training=False
        )

    def centred(self, x: Tensor, centre: Tensor) -> Tensor:
        return self.affine(x, centre, self.ones, self.zeros)

    def statistics(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean = self.sum(viewable(x)) / self.count
        centred = self.centred(x, mean)
        return mean, self.sum(centred * centred) / self.count


def _normalized(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    frozen: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """Batch norm, with the batch's own mean and variance unless they are `frozen`."""
    channels, known = Channels(x), frozen or moments.take(x)

    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        mean, variance = known or channels.statistics(x)
        inverse = flow._C.rsqrt(variance + eps)
        if context is not None:
            context.save_for_backward(x, weight, mean, inverse)
        return channels.affine(x, mean, inverse * weight, bias)

    def backward(context: Any, cotangent: Tensor) -> tuple[Tensor, ...]:
        (x, weight, mean, inverse), g = context.saved_tensors, packed(cotangent)
        if flow.is_grad_enabled():
            return _differentiable_gradients(g, x, weight, eps, frozen)
        zeros, scale, total = channels.zeros, inverse * weight, channels.sum(viewable(g))
        along = channels.sum(g * channels.centred(x, mean)) * inverse
        if frozen:
            return channels.affine(g, zeros, scale, zeros), along, total
        direct = channels.affine(g, total / channels.count, scale, zeros)
        through_variance = channels.affine(x, mean, along * inverse * scale / channels.count, zeros)
        return direct - through_variance, along, total

    operands = (
        x,
        channels.ones if weight is None else weight,
        channels.zeros if bias is None else bias,
    )
    if flow.is_grad_enabled() and any(operand.requires_grad for operand in operands):
        return apply_function("normalized", forward, backward, *operands)
    return forward(None, *operands)


def _differentiable_gradients(
    g: Tensor, x: Tensor, weight: Tensor, eps: float, frozen: tuple[Tensor, Tensor] | None
) -> tuple[Tensor, ...]:
    """The gradients of `x`, the weight and the bias, in ops, for a second derivative."""
    others, column = (0, *range(2, x.ndim)), (-1, *[1] * (x.ndim - 2))

    def average(values: Tensor) -> Tensor:
        return ops.mean(values, others, keepdim=True)

    centred = ops.sub(x, ops.reshape(frozen[0], column) if frozen else average(x))
    variance = ops.reshape(frozen[1], column) if frozen else average(ops.mul(centred, centred))
    inverse = ops.rsqrt(ops.add(variance, eps))
    standard = ops.mul(centred, inverse)
    along = ops.mul(g, standard)
    free = g if frozen else ops.sub(ops.sub(g, average(g)), ops.mul(standard, average(along)))
    scale = ops.mul(inverse, ops.reshape(weight, column))
    return ops.mul(free, scale), ops.sum(along, others), ops.sum(g, others)


def _standardized_rows(x: Tensor, length: int, eps: float) -> Tensor:
    rows = flow._C.reshape(viewable(x), (1, x.numel() // length, length))
    return KERNELS["reshape"](_normalized(rows, None, None, eps), x.shape)


def _standardized_by_broadcasts(x: Tensor, dims: list[int], eps: float) -> Tensor:
    centred = flow._C.sub(x, flow._C.reduce_mean(x, dims, True))
    variance = flow._C.var(centred, dims, False, True)
    return flow._C.mul(centred, flow._C.rsqrt(flow._C.add(variance, eps)))


@KERNELS.register("batch_norm")
def _batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float) -> Any:
    return NotImplemented if x.is_cuda else _normalized(x, weight, bias, eps)


@KERNELS.register("frozen_batch_norm")
def _frozen_batch_norm(
    x: Tensor, mean: Tensor, var: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float
) -> Any:
    if x.is_cuda or mean.requires_grad or var.requires_grad:
        return NotImplemented
    return _normalized(x, weight, bias, eps, (mean, var))


@KERNELS.register("layer_norm")
def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, tail: Shape, eps: float
) -> Any:
    if x.is_cuda:
        return NotImplemented
    if not x.requires_grad and len(tail) < x.ndim and x.numel() <= _FEW_ELEMENTS:
        out = _standardized_by_broadcasts(x, list(range(x.ndim - len(tail), x.ndim)), eps)
    else:
        out = _standardized_rows(x, math.prod(tail), eps)
    out = out if weight is None else ops.mul(out, weight)
    return out if bias is None else ops.add(out, bias)


@KERNELS.register("group_norm")
def _group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, groups: int, eps: float
) -> Any:
    if x.is_cuda:
        return NotImplemented
    out = _standardized_rows(x, x.numel() // (x.shape[0] * groups), eps)
    if weight is None and bias is None:
        return out
    channels = Channels(out)
    return _normalized(out, weight, bias, 0.0, (channels.zeros, channels.ones))
