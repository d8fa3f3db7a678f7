"""Normalisations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat.porting.frontend import Value, same_as
from tensorcompat_oneflow.frontend.defects import note_cancellation
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.translations.table import TABLE, channels_first

TABLE["GroupNorm"] = same_as("group_norm")
TABLE["InstanceNorm"] = lambda g, x, weight, bias, eps: g.instance_norm(
    x, weight=weight, bias=bias, eps=eps
)
TABLE["rms_layer_norm"] = lambda g, x, weight, eps: g.rms_norm(x, x.shape[-1:], weight, eps)


def _both_or_neither(
    g: Writer, name: str, weight: Operand | None, bias: Operand | None
) -> tuple[Value | None, Value | None]:
    if (weight is None) == (bias is None):
        return weight, bias
    g.note(f"OneFlow's {name} ignores a weight or bias that comes alone, and so does the port.")
    return None, None


@TABLE.register("functional.layer_norm")
def _layer_norm(
    g: Writer,
    x: Operand,
    normalized_shape: Sequence[int],
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-5,
) -> Value:
    affine = _both_or_neither(g, "layer_norm", weight, bias)
    return g.layer_norm(x, tuple(normalized_shape), *affine, eps)


@TABLE.register("normalization")
def _batch_norm(
    g: Writer,
    x: Operand,
    moving_mean: Operand | None = None,
    moving_variance: Operand | None = None,
    gamma: Operand | None = None,
    beta: Operand | None = None,
    axis: int = 1,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    is_training: bool = False,
) -> Value:
    channels_first("channels_first" if axis == 1 else "channels_last")
    affine = _both_or_neither(g, "batch_norm", gamma, beta)
    statistics = moving_mean, moving_variance
    y = g.batch_norm(x, *statistics, *affine, training=is_training, eps=epsilon)
    if is_training:
        note_cancellation(g, x)
    if is_training and moving_mean is not None and moving_variance is not None:
        moved = g.items(g.running_statistics(x, *statistics, momentum), 2)
        for old, new in zip((moving_mean, moving_variance), moved, strict=True):
            old.traced.write(new, varies=True, differentiable=False, seen=False)
    return y


@TABLE.register("normalization_add_relu")
def _fused_batch_norm(
    g: Writer, x: Operand, addend: Operand | None, *args: Any, **kwargs: Any
) -> Value:
    y = _batch_norm(g, x, *args, **kwargs)
    return g.relu(y if addend is None else y + addend)
