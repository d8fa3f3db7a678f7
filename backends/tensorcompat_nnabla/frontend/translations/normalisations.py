"""Normalisations of activations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tensorcompat.porting.frontend import UntranslatableError, Value, always_equal
from tensorcompat_nnabla.frontend.axes import axes_of, flat, merged, moved, other_axes
from tensorcompat_nnabla.frontend.table import Operand, Writer, translates
from tensorcompat_nnabla.frontend.translations.arithmetic import straight_through
from tensorcompat_nnabla.frontend.translations.reductions import norm

Axes = Sequence[int]


def _shift_and_scale(
    given: Sequence[Operand], no_bias: bool, no_scale: bool
) -> tuple[Operand | None, Operand | None]:
    return None if no_bias else given[0], None if no_scale else given[-1]


def _scaled(y: Value, beta: Operand | None, gamma: Operand | None) -> Value:
    y = y if gamma is None else y * gamma
    return y if beta is None else y + beta


def standardized(g: Writer, x: Value, axes: Axes, eps: float) -> Value:
    if not axes:
        return x * 0.0
    variance = g.var(x, tuple(axes), correction=0, keepdim=True)
    return (x - g.mean(x, tuple(axes), keepdim=True)) * g.rsqrt(variance + eps)


def _with_statistics(g: Writer, y: Value, x: Value, axes: Axes) -> tuple[Value, ...]:
    if len(g.results) == 1:
        return (y,)
    mean = g.mean(x, tuple(axes), keepdim=True)
    return y, mean, g.var(x, tuple(axes), correction=0, keepdim=True)


@translates("BatchNormalization")
def batch_normalization(
    g: Writer,
    x: Operand,
    *state: Operand,
    axes: Axes,
    decay_rate: float,
    eps: float,
    batch_stat: bool,
    no_scale: bool = False,
    no_bias: bool = False,
) -> tuple[Value, ...]:
    *learned, mean, variance = state
    beta, gamma = _shift_and_scale(learned, no_bias, no_scale)
    axis = axes[0] % x.ndim
    g.keep_as_buffer(mean, variance)
    if not batch_stat and any(s.is_tracked and s.weight is None for s in (mean, variance)):
        return (_scaled((x - mean) * g.rsqrt(variance + eps), beta, gamma),)
    rows = moved(x, axis, 1) if x.ndim > 1 else merged(x, 0, 0)
    stored = (None, None) if batch_stat else (flat(mean), flat(variance))
    y = g.batch_norm(rows, *stored, flat(gamma), flat(beta), training=batch_stat, eps=eps)
    if batch_stat:
        moving = g.running_statistics(rows, mean, variance, round(1 - decay_rate, 12))
        for target, value in zip((mean, variance), g.items(moving, 2), strict=True):
            g.assign(target, value)
    y = moved(Operand(y, shape=rows.shape), 1, axis) if x.ndim > 1 else g.squeeze(y, 0)
    return _with_statistics(g, y, x, other_axes(x, axes))


@translates("FusedBatchNormalization")
def _fused(g: Writer, *inputs: Operand, nonlinearity: str, **options: Any) -> tuple[Value, ...]:
    if nonlinearity != "relu":
        raise UntranslatableError(f"nnabla has no nonlinearity {nonlinearity!r} for it")
    y, *statistics = batch_normalization(g, *inputs[:5], **options)
    return g.relu(y + inputs[5] if len(inputs) > 5 else y), *statistics


@translates("LayerNormalization")
def _layer(
    g: Writer,
    x: Operand,
    *learned: Operand,
    batch_axis: Axes,
    eps: float,
    no_scale: bool,
    no_bias: bool,
) -> tuple[Value, ...]:
    beta, gamma = _shift_and_scale(learned, no_bias, no_scale)
    axes = other_axes(x, batch_axis)
    first = x.ndim - len(axes)
    if (
        axes
        and axes[0] == first
        and all(always_equal(math.prod(p.shape[:first]), 1) for p in learned)
    ):
        shape = x.shape[first:]
        weight, bias = (None if p is None else g.reshape(p, shape) for p in (gamma, beta))
        y = g.layer_norm(x, shape, weight, bias, eps)
    else:
        y = _scaled(standardized(g, x, axes, eps), beta, gamma)
    return _with_statistics(g, y, x, axes)


@translates("TensorNormalization")
def _tensor(
    g: Writer, x: Operand, *learned: Operand, axes: Axes, eps: float, no_scale: bool, no_bias: bool
) -> tuple[Value, ...]:
    reduced = other_axes(x, axes)
    y = _scaled(standardized(g, x, reduced, eps), *_shift_and_scale(learned, no_bias, no_scale))
    return _with_statistics(g, y, x, reduced)


@translates("InstanceNormalization")
def _instance(
    g: Writer, x: Operand, *learned: Operand, channel_axis: int, batch_axis: Axes, **options: Any
) -> tuple[Value, ...]:
    is_usual = channel_axis % x.ndim == 1 and axes_of(x, batch_axis) == (0,) and len(g.results) == 1
    # The op refuses a channel of one value, and nnabla also takes a scale for each sample.
    if (
        is_usual
        and math.prod(x.shape[2:]) > 1
        and all(always_equal(p.shape[0], 1) for p in learned)
    ):
        beta, gamma = _shift_and_scale(learned, options["no_bias"], options["no_scale"])
        return (g.instance_norm(x, weight=flat(gamma), bias=flat(beta), eps=options["eps"]),)
    return _tensor(g, x, *learned, axes=[*batch_axis, channel_axis], **options)


@translates("GroupNormalization")
def _group(
    g: Writer,
    x: Operand,
    *learned: Operand,
    num_groups: int,
    channel_axis: int,
    batch_axis: Axes,
    eps: float,
    no_scale: bool,
    no_bias: bool,
) -> tuple[Value, ...]:
    beta, gamma = _shift_and_scale(learned, no_bias, no_scale)
    channel, batch = channel_axis % x.ndim, axes_of(x, batch_axis)
    if channel == 1 and batch == (0,) and len(g.results) == 1:
        return (g.group_norm(x, num_groups, flat(gamma), flat(beta), eps),)
    shape = g.sizes(x)
    grouped = g.reshape(x, (*shape[:channel], num_groups, -1, *shape[channel + 1 :]))
    kept = {channel, *(axis + (axis > channel) for axis in batch)}
    axes = [axis for axis in range(x.ndim + 1) if axis not in kept]
    y = _scaled(g.reshape(standardized(g, grouped, axes, eps), shape), beta, gamma)
    return _with_statistics(g, y, grouped, axes)


@translates("NormNormalization")
def _norm_normalization(g: Writer, x: Operand, *, p: float, axes: Axes, eps: float) -> Value:
    return x / norm(g, x, p=p, axes=axes, keep_dims=True)


@translates("MeanSubtraction")
def _mean_subtraction(
    g: Writer,
    x: Operand,
    mean: Operand,
    count: Operand,
    *,
    base_axis: int,
    update_running_mean: bool,
) -> Value:
    g.keep_as_buffer(mean, count)
    if not update_running_mean:
        return x - g.stop_gradient(mean)
    samples = merged(x, 0, base_axis % x.ndim)
    calls = g.reshape(count, ()) + 1.0
    moving = g.stop_gradient(mean + (g.mean(samples, 0) - mean) / calls)
    g.assign(mean, moving)
    g.assign(count, count + 1.0)
    # The gradient counts only each element's own share in the mean.
    return straight_through(x - moving, x, x - x / (calls * g.size(samples, 0)))
