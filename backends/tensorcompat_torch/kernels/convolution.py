"""Convolutions."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from tensorcompat.extend import Function, Shape, Tensor, derivative_order
from tensorcompat_torch import tf32
from tensorcompat_torch.kernels.long_convolutions import (
    PLAIN,
    TRANSPOSED,
    Geometry,
    convolve,
    may_drift,
)
from tensorcompat_torch.kernels.running_sums import exceeds
from tensorcompat_torch.kernels.tables import (
    FLOATS,
    KERNELS,
    ONE,
    ZERO,
    has_room,
    is_like,
    shortcut,
)

# Fewer elements than this, in the input and the weight together, make no sum that drifts.
_NO_LONG_SUMS = 4096


def _may_read_only_padding(x: Tensor, stride: Any, dilation: Any) -> bool:
    """Quirk: if no dilated window meets the last axis, oneDNN ends the process on some CPUs."""
    step, gap = (value if type(value) is int else value[-1] for value in (stride, dilation))
    return bool(gap > 1 and exceeds(max(step, gap), x.shape[-1]))


def _strides_only_across(weight: Tensor, stride: Shape) -> bool:
    """Quirk: with channels last, oneDNN then gets a result of one column wrong on some CPUs."""
    return bool(len(stride) > 1 and stride[-2] == 1 < stride[-1] and weight.shape[1] == 1)


def _has_unclear_layout(x: Tensor, weight: Tensor) -> bool:
    """Quirk: with an axis of size 1, a transposed convolution's gradient can raise."""
    if not (weight.requires_grad and x.is_cpu):
        return False
    sizes = (*x.shape[1:], *weight.shape)
    return x.ndim == 3 or not all(exceeds(size, 1) for size in sizes)


def _in_float32(kernel: Function) -> Function:
    """Quirk: on a GPU, float32 factors are rounded to TF32 by default."""

    def run(*operands: Tensor, **params: Any) -> Any:
        if not tf32.would_round(operands[0]):
            return kernel(*operands, **params)
        results = tf32.unrounded(functools.partial(kernel, **params), *operands)
        return results if results is NotImplemented else results[0]

    return run


@KERNELS.register("convolution")
@_in_float32
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Shape,
    pads: tuple[tuple[int, int], ...],
    dilation: Shape,
    groups: int,
) -> Tensor:
    def native(x: Tensor, stride: Shape, padding: Shape) -> Tensor:
        return convolve(x, weight, bias, Geometry(stride, padding, dilation, False, zeros, groups))

    zeros = (0,) * len(stride)
    # To compare traced pads would tie an exported program to the parity of its example's sizes.
    is_traced = any(isinstance(after, torch.SymInt) for _, after in pads)
    if _strides_only_across(weight, stride):
        spare = x.shape[-1] + sum(pads[-1]) - dilation[-1] * (weight.shape[-1] - 1) - 1
        if exceeds(stride[-1], spare, if_unknown=False):
            x = torch.constant_pad_nd(x, [pad for pair in reversed(pads) for pad in pair])
            x = x.narrow(-1, 0, x.shape[-1] - spare)
            return native(x, (*stride[:-1], 1), zeros)
    if is_traced or _may_read_only_padding(x, stride, dilation):
        x = torch.constant_pad_nd(x, [pad for pair in reversed(pads) for pad in pair])
        return native(x, stride, zeros)
    if any(after != before for before, after in pads):
        extra = [pad for before, after in reversed(pads) for pad in (0, after - before)]
        x = torch.constant_pad_nd(x, extra)
    return native(x, stride, tuple(before for before, _ in pads))


@KERNELS.register("transposed_convolution")
def _transposed_convolution(
    x: Tensor, weight: Tensor, bias: Tensor, *, output_padding: Shape, **params: Any
) -> Any:
    # Quirk: the third derivative raises, and `backward()` may add one order to those known here.
    if any(output_padding) and derivative_order() > 1:
        return NotImplemented
    # Its gradient is a convolution that strides only across.
    if _strides_only_across(weight, params["stride"]) and not exceeds(x.shape[-1], 1):
        if output_padding[-1]:
            return NotImplemented
        params["stride"] = (*params["stride"][:-1], 1)
    return _transposed(x, weight, bias, output_padding=output_padding, **params)


@_in_float32
def _transposed(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    stride: Shape,
    pads: tuple[tuple[int, int], ...],
    dilation: Shape,
    groups: int,
    output_padding: Shape,
) -> Any:
    if _has_unclear_layout(x, weight):
        x, weight = (y.reshape(-1).contiguous().view(y.shape) for y in (x, weight))
    padding = tuple(before for before, _ in pads)
    geometry = Geometry(stride, padding, dilation, True, output_padding, groups)
    out = convolve(x, weight, bias, geometry)
    for dim, (before, after) in enumerate(pads, 2):
        if after != before:
            out = out.narrow(dim, 0, out.shape[dim] - after + before)
    return out


def _are_plain(count: int, least: int, *arguments: Any) -> bool:
    """Whether each is an int from `least` up to 2**15, or a tuple of `count` such ints.

    torch also takes bools and tensors, and sizes that the other frameworks cannot hold.
    """
    for argument in arguments:
        for value in (
            argument if type(argument) is tuple and len(argument) == count else (argument,)
        ):
            if type(value) is not int or not least <= value < 2**15:
                return False
    return True


def _convolution_shortcut(spatial: int) -> Function:
    native = PLAIN[spatial]

    def call(
        x: Tensor,
        weight: Tensor,
        bias: Tensor = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Any:
        # torch checks little when the input is empty. Quirk: it reads a meta tensor as junk.
        size = x.numel()
        if x.is_meta or weight.is_meta or not size or (bias is not None and bias.is_meta):
            return NotImplemented
        if x.is_cuda and tf32.would_round(x):
            return NotImplemented
        size += weight.numel()
        if (type(size) is not int or size > _NO_LONG_SUMS) and may_drift(x, weight, bias):
            return NotImplemented
        # Parsing the defaults would cost torch a tenth of a small call.
        if dilation is groups is ONE:
            if stride is ONE and padding is ZERO:
                return native(x, weight, bias)
            if type(stride) is type(padding) is int and stride | padding < 2**15:
                return native(x, weight, bias, stride, padding)
        is_plain = _are_plain(spatial, 1, stride, dilation) and _are_plain(spatial, 0, padding)
        if not is_plain or _may_read_only_padding(x, stride, dilation):
            return NotImplemented
        if type(stride) is tuple and _strides_only_across(weight, stride):
            return NotImplemented
        return native(x, weight, bias, stride, padding, dilation, groups)

    return call


def _transposed_shortcut(spatial: int) -> Function:
    def call(
        x: Tensor,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: Any = 1,
        dilation: Any = 1,
    ) -> Any:
        is_plain = output_padding is ZERO and groups is dilation is ONE and has_room(x)
        if not (is_plain and type(stride) is type(padding) is int and is_like(x, weight)):
            return NotImplemented
        if x.is_meta or x.ndim != spatial + 2 or not (bias is None or is_like(x, bias)):
            return NotImplemented
        # The result must neither be empty nor too large to allocate.
        growth = stride**spatial * math.prod(weight.shape[1:])
        if 2 * padding >= min(weight.shape[2:]) or not has_room(x, growth):
            return NotImplemented
        if _has_unclear_layout(x, weight) or tf32.would_round(x) or may_drift(x, weight, bias):
            return NotImplemented
        return TRANSPOSED[spatial](x, weight, bias, stride, padding)

    return call


for _spatial in (1, 2):
    shortcut(f"conv{_spatial}d", FLOATS)(_convolution_shortcut(_spatial))
    shortcut(f"conv_transpose{_spatial}d", FLOATS)(_transposed_shortcut(_spatial))
