"""Quantising and pruning, with nnabla's straight-through gradients."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tensorcompat.porting.frontend import UntranslatableError, Value
from tensorcompat_nnabla.frontend.axes import merged
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates
from tensorcompat_nnabla.frontend.translations.activations import clipped
from tensorcompat_nnabla.frontend.translations.arithmetic import signs, straight_through
from tensorcompat_nnabla.frontend.translations.convolutions import convolution
from tensorcompat_nnabla.frontend.translations.products import affine

# By nnabla's number for int8 and uint8.
_RANGES = {1: (-128.0, 127.0), 2: (0.0, 255.0)}
_WITH_FIXED_SCALE = (Kind.FLOAT, Kind.FIXED)


def _step(low: float, g: Writer, x: Operand) -> Value:
    slope = g.where(g.lt(g.abs(x), 1.0), x * ((1 - low) / 2), 0.0)
    return straight_through(g.masked_fill(g.full_like(x, low), g.gt(x, 0.0), 1.0), x, slope)


translates("BinarySigmoid")(functools.partial(_step, 0.0))
translates("BinaryTanh")(functools.partial(_step, -1.0))


@translates("FixedPointQuantize")
def _fixed_point(
    g: Writer, x: Operand, *, sign: bool, n: int, delta: float, ste_fine_grained: bool
) -> Value:
    highest = (2.0 ** (n - sign) - 1) * delta
    inside = clipped(g, x, -highest if sign else 0.0, highest)
    return straight_through(
        g.rounded_away(inside / delta) * delta, x, inside if ste_fine_grained else x
    )


@translates("Pow2Quantize")
def _power_of_two(
    g: Writer, x: Operand, *, sign: bool, with_zero: bool, n: int, m: int, ste_fine_grained: bool
) -> Value:
    # No float32 is smaller than 2**-149.
    least = max(m - (2 ** min(n - sign - with_zero, 9) - 1), -149)
    fixed, is_negative = g.stop_gradient(x), g.lt(x, 0.0)
    exponent = g.floor(g.log2(g.abs(fixed)) + 0.5)
    y = g.pow(g.full((), 2.0), g.clamp(exponent, least, m))
    y = g.masked_fill(y, g.lt(exponent, least), 0.0) if with_zero else y
    y = g.where(is_negative, -y if sign else 0.0 if with_zero else 2.0**least, y)
    is_flat = g.gt(exponent, m) if sign else g.logical_or(g.gt(exponent, m), is_negative)
    return straight_through(y, x, g.masked_fill(x, is_flat, 0.0) if ste_fine_grained else x)


@translates("Prune")
def _prune(g: Writer, x: Operand, *, rate: float) -> Value:
    if rate == 1:
        return straight_through(g.zeros_like(x), x)
    ordered = g.item(g.sort(g.abs(g.flatten(x))), 0)
    # nnabla multiplies in float32.
    position = g.full((1,), g.size(ordered, 0) - 1, dtype="float32") * g.full((), rate)
    threshold = g.squeeze(g.index_select(ordered, 0, g.astype(position, "int64")), 0)
    return straight_through(g.masked_fill(x, g.lt(g.abs(x), threshold), 0.0), x)


@translates("QuantizeLinear", takes=_WITH_FIXED_SCALE)
def _quantize_linear(
    g: Writer,
    x: Operand,
    scale: Operand,
    zero_point: Operand,
    *,
    round_mode: str,
    narrow_range: bool,
    dtype: int,
) -> Value:
    if dtype not in _RANGES:
        raise UntranslatableError("its dtype must be int8 or uint8")
    low, high = _RANGES[dtype][0] + narrow_range, _RANGES[dtype][1]
    whole = g.round if round_mode == "HALF_TO_EVEN" else g.rounded_away
    steps = x / scale
    y = g.clamp(whole(steps) + g.clamp(whole(zero_point), low, high), low, high)
    return straight_through(y, x, steps)


@translates("DequantizeLinear", takes=_WITH_FIXED_SCALE)
def _dequantize_linear(g: Writer, x: Operand, scale: Operand, zero_point: Operand) -> Value:
    return (x - zero_point) * scale


@translates("MinMaxQuantize", takes=[*[Kind.FLOAT] * 3, Kind.FIXED])
def _min_max(
    g: Writer,
    x: Operand,
    low: Operand,
    high: Operand,
    first: Operand,
    last: Operand,
    *,
    decay: float,
    x_min_max: bool,
    ema: bool,
    ste_fine_grained: bool,
    eps: float,
) -> Value:
    """`low` and `high` bound the values, and `first` and `last` the levels."""
    least, most = g.stop_gradient(low), g.stop_gradient(high)
    if x_min_max:
        axes = tuple(axis for axis, size in enumerate(first.shape) if size == 1)
        found = [g.stop_gradient(g.call(op, x, axes, keepdim=True)) for op in ("amin", "amax")]
        least, most = (
            old * decay + new * (1 - decay) if ema else new
            for old, new in zip((least, most), found, strict=True)
        )
    most = g.where(g.lt(most - least, eps), least + eps, most)
    if x_min_max:
        g.assign(low, least)
        g.assign(high, most)
    scale = (most - least) / (last - first)
    zero = clipped(g, g.rounded_away(first - least / scale), first, last)
    least, most = (first - zero) * scale, (last - zero) * scale
    inside = clipped(g, x, least, most)
    y = g.rounded_away((inside - least) / scale) * scale + least
    surrogate = inside if ste_fine_grained else x
    if not (x_min_max or ema):
        surrogate = (
            surrogate + g.where(g.lt(x, least), low, 0.0) + g.where(g.gt(x, most), high, 0.0)
        )
    return g.with_gradient_of(y, surrogate)


def _binary_connect(
    layer: Callable[..., Value],
    g: Writer,
    x: Operand,
    weight: Operand,
    binary: Operand,
    *bias: Operand,
    quantize_zero_to: float,
    **options: Any,
) -> Value:
    return layer(g, x, _binarised(g, weight, binary, quantize_zero_to), *bias, **options)


def _binary_weight(
    layer: Callable[..., Value],
    g: Writer,
    x: Operand,
    weight: Operand,
    binary: Operand,
    alpha: Operand,
    *bias: Operand,
    quantize_zero_to: float,
    **options: Any,
) -> Value:
    """Each output's weights are their signs, times the mean of their sizes."""
    fan_in = 0 if layer is affine else 1
    means = g.mean(g.abs(g.stop_gradient(merged(weight, 1))), fan_in)
    g.assign(alpha, g.reshape(means, alpha.shape))
    shape = (-1, *[1] * (weight.ndim - 1)) if fan_in else weight.shape[1:]
    scaled = _binarised(g, weight, binary, quantize_zero_to, g.reshape(means, shape))
    return layer(g, x, scaled, *bias, **options)


def _binarised(
    g: Writer, weight: Operand, binary: Operand, at_zero: float, factor: Value | None = None
) -> Operand:
    found = signs(g, g.stop_gradient(weight), at_zero)
    g.assign(binary, found)
    value = straight_through(found if factor is None else found * factor, weight)
    return Operand(value, shape=weight.shape)


for _name, _layer in (("Affine", affine), ("Convolution", convolution)):
    translates(f"BinaryConnect{_name}")(functools.partial(_binary_connect, _layer))
    translates(f"BinaryWeight{_name}")(functools.partial(_binary_weight, _layer))
