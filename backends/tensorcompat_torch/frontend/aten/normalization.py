"""Normalization, with the updates of its running statistics."""

from __future__ import annotations

from typing import Any

from tensorcompat.porting.frontend import Lengths, Number
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates


@translates("batch_norm")
def _batch_norm(
    g: Writer, x: Operand, weight: Operand | None, bias: Operand | None, *args: Any
) -> Value:
    mean, variance, training, momentum, eps, _ = args
    if not training:
        return g.batch_norm(x, mean, variance, weight, bias, eps=eps)
    if mean is not None:
        if momentum < 0:
            momentum = g.reciprocal(g.astype(g.counters[-int(momentum) - 1].read(), mean.dtype))
        moved = g.items(g.running_statistics(x, mean, variance, momentum), 2)
        for statistic, value in zip((mean, variance), moved, strict=True):
            statistic.overwrite(value)
    return g.batch_norm(x, None, None, weight, bias, training=True, eps=eps)


@translates("instance_norm")
def _instance_norm(
    g: Writer, x: Operand, weight: Operand | None, bias: Operand | None, *args: Any
) -> Value:
    mean, variance, uses_input, momentum, eps, _ = args
    if not uses_input:
        return g.batch_norm(x, mean, variance, weight, bias, eps=eps)
    if mean is not None:
        rows = g.flatten(g.stop_gradient(x), 2)
        for statistic, found in ((mean, g.mean(rows, 2)), (variance, g.var(rows, 2))):
            statistic.overwrite(statistic * (1 - momentum) + g.mean(found, 0) * momentum)
    return g.instance_norm(x, weight=weight, bias=bias, eps=eps)


@translates("layer_norm")
def _layer_norm(
    g: Writer,
    x: Operand,
    shape: Lengths,
    weight: Operand | None,
    bias: Operand | None,
    eps: Number,
    _: object,
) -> Value:
    return g.layer_norm(x, tuple(shape), weight, bias, eps)


@translates("group_norm")
def _group_norm(
    g: Writer,
    x: Operand,
    groups: int,
    weight: Operand | None,
    bias: Operand | None,
    eps: Number,
    _: object,
) -> Value:
    return g.group_norm(x, groups, weight, bias, eps)


@translates("rms_norm")
def _rms_norm(
    g: Writer, x: Operand, shape: Lengths, weight: Operand | None, eps: float | None
) -> Value:
    return g.rms_norm(x, tuple(shape), weight, eps)


@translates("_weight_norm")
def _weight_norm(g: Writer, direction: Operand, length: Operand, dim: int) -> Value:
    """A `dim` of -1 stands for the norm of the whole tensor."""
    others = tuple(
        axis for axis in range(direction.ndim) if dim == -1 or axis != dim % direction.ndim
    )
    norm = g.vector_norm(direction, 2, others, True) if others else g.abs(direction)
    return direction * (length / norm)
