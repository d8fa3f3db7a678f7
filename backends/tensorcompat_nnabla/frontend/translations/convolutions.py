"""Convolutions over one, two or three axes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tensorcompat.porting.frontend import UntranslatableError
from tensorcompat_nnabla.frontend.axes import merged, moved, padded, unmerged
from tensorcompat_nnabla.frontend.table import TRANSLATIONS, Operand, Writer, translates
from tensorcompat_nnabla.frontend.translations import shapes
from tensorcompat_nnabla.frontend.translations.normalisations import batch_normalization

Sizes = Sequence[int]
_NONLINEARITIES = {
    "relu": "ReLU",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "leaky_relu": "LeakyReLU",
    "elu": "ELU",
    "relu6": "ReLU6",
}


@translates("Convolution")
def convolution(
    g: Writer,
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    *,
    base_axis: int,
    pad: Sizes,
    stride: Sizes,
    dilation: Sizes,
    group: int,
    channel_last: bool = False,
    output_padding: Sizes | None = None,
) -> Any:
    """With an `output_padding`, it is the transposed one."""
    base_axis %= x.ndim
    rank = x.ndim - base_axis - 1
    if channel_last:
        x, weight = moved(x, -1, base_axis), moved(weight, -1, 1)
    options = {"stride": tuple(stride), "padding": tuple(pad), "dilation": tuple(dilation)}
    if output_padding is not None:
        options["output_padding"] = tuple(output_padding) or (0,) * rank
    op = "conv" if output_padding is None else "conv_transpose"
    batched = merged(x, 0, base_axis)
    if rank in (1, 2):
        y = g.call(f"{op}{rank}d", batched, weight, bias, groups=group, **options)
    elif rank == 3:
        y = _in_three_axes(g, op, batched, weight, group, options)
        y = y if bias is None else y + g.reshape(bias, (-1, 1, 1, 1))
    else:
        raise UntranslatableError(f"it runs over {rank} axes, and a port over at most 3")
    y = unmerged(g, y, x, base_axis, rank + 2)
    return moved(Operand(y, shape=x.shape), base_axis, -1) if channel_last else y


translates("Deconvolution")(functools.partial(convolution, output_padding=()))


def _in_three_axes(
    g: Writer, op: str, x: Operand, weight: Operand, groups: int, options: dict[str, Any]
) -> Any:
    """Each slice of the kernel's depth makes a 2-d convolution, with the depth in the batch."""
    depth = {key: value[0] for key, value in options.items()}
    planar = {key: value[1:] for key, value in options.items()}
    step, gap, pad, taps = depth["stride"], depth["dilation"], depth["padding"], weight.shape[2]

    def convolved(slices: Any, tap: int) -> Any:
        images = g.flatten(slices, 0, 1)
        y = g.call(f"{op}2d", images, g.part(weight, 2, tap), groups=groups, **planar)
        return g.reshape(y, (g.size(x, 0), -1, *g.sizes(y, (1, 2, 3))))

    if op == "conv":
        source = g.transpose(padded(x, [(pad, pad), (0, 0), (0, 0)]), 1, 2)
        keys = [slice(tap * gap, (tap + 1 - taps) * gap or None, step) for tap in range(taps)]
        terms = [convolved(g.part(source, 1, key), tap) for tap, key in enumerate(keys)]
        return g.transpose(functools.reduce(g.add, terms), 1, 2)
    source = g.transpose(x, 1, 2)
    frames = g.stack([convolved(source, tap) for tap in range(taps)], -1)
    y = g.transpose(g.overlap_add(frames, 1, step, gap), 1, 2)
    y = padded(y, [(0, depth["output_padding"]), (0, 0), (0, 0)])
    return g.part(y, 2, slice(pad, -pad)) if pad else y


@translates("DepthwiseConvolution")
def _depthwise(
    g: Writer, x: Operand, weight: Operand, *bias: Operand, multiplier: int, **options: Any
) -> Any:
    channels = weight.shape[0] // multiplier
    return convolution(g, x, merged(weight, 1, 1), *bias, group=channels, **options)


@translates("DepthwiseDeconvolution")
def _depthwise_transposed(
    g: Writer, x: Operand, weight: Operand, *bias: Operand, divisor: int, **options: Any
) -> Any:
    kernel, channels = merged(weight, 1, 1), weight.shape[0] // divisor
    return convolution(g, x, kernel, *bias, group=channels, output_padding=(), **options)


@translates("FusedConvolution")
def _fused(
    g: Writer,
    x: Operand,
    weight: Operand,
    *rest: Operand,
    base_axis: int,
    pad: Sizes,
    channel_last: bool,
    decay_rate: float,
    eps: float,
    batch_stat: bool,
    nonlinearity: str,
    nonlinearity_args: Sequence[float],
    pad_mode: str = "constant",
    constant_value: float = 0.0,
    **options: Any,
) -> Any:
    """After the weight come a bias or batch norm's four inputs, and then a residual."""
    rank = weight.ndim - 2
    if len(pad) != rank or pad_mode != "constant" or constant_value:
        if channel_last:
            raise UntranslatableError("with channel_last, nnabla would pad the channels")
        widths = [width for width in pad for _ in range(2 if len(pad) == rank else 1)]
        wider = shapes.pad(g, x, pad_width=widths, mode=pad_mode, constant_value=constant_value)
        x, pad = Operand(wider, shape=x.shape), [0] * rank
    count = 4 if len(rest) >= 4 else int(bool(rest) and rest[0].ndim == 1)
    own, residual = rest[:count], rest[count:]
    options.update(base_axis=base_axis, pad=pad, channel_last=channel_last)
    y = convolution(g, x, weight, own[0] if count == 1 else None, **options)
    if count == 4:
        axes, y = [-1 if channel_last else base_axis], Operand(y, shape=g.shape(y, g.result.shape))
        y = batch_normalization(
            g, y, *own, axes=axes, decay_rate=decay_rate, eps=eps, batch_stat=batch_stat
        )
    y = y + residual[0] if residual else y
    if nonlinearity in ("", "identity"):
        return y
    return TRANSLATIONS[_NONLINEARITIES[nonlinearity]](g, y, *nonlinearity_args)
