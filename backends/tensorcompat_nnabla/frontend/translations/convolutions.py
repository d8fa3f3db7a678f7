"""Convolutions over one, two or three axes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tensorcompat.porting.frontend import UntranslatableError, Value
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
) -> Value:
    """With an `output_padding`, it is the transposed one."""
    base_axis %= x.ndim
    rank = x.ndim - base_axis - 1
    if channel_last:
        x, weight = moved(x, -1, base_axis), moved(weight, -1, 1)
    options = {"stride": tuple(stride), "padding": tuple(pad), "dilation": tuple(dilation)}
    if output_padding is not None:
        options["output_padding"] = tuple(output_padding) or (0,) * rank
    op = "conv" if output_padding is None else "conv_transpose"
    if rank not in (1, 2, 3):
        raise UntranslatableError(f"it runs over {rank} axes, and a port over at most 3")
    y = g.call(f"{op}{rank}d", merged(x, 0, base_axis), weight, bias, groups=group, **options)
    y = unmerged(g, y, x, base_axis, rank + 2)
    return moved(Operand(y, shape=x.shape), base_axis, -1) if channel_last else y


translates("Deconvolution")(functools.partial(convolution, output_padding=()))


@translates("DepthwiseConvolution")
def _depthwise(
    g: Writer, x: Operand, weight: Operand, *bias: Operand, multiplier: int, **options: Any
) -> Value:
    channels = weight.shape[0] // multiplier
    return convolution(g, x, merged(weight, 1, 1), *bias, group=channels, **options)


@translates("DepthwiseDeconvolution")
def _depthwise_transposed(
    g: Writer, x: Operand, weight: Operand, *bias: Operand, divisor: int, **options: Any
) -> Value:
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
) -> Value:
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
        y, *_ = batch_normalization(
            g, y, *own, axes=axes, decay_rate=decay_rate, eps=eps, batch_stat=batch_stat
        )
    y = y + residual[0] if residual else y
    if nonlinearity in ("", "identity"):
        return y
    activation: Callable[..., Value] = TRANSLATIONS[_NONLINEARITIES[nonlinearity]]
    return activation(g, y, *nonlinearity_args)


@translates("AdaptiveSeparableConvolution")
def _adaptive_separable(g: Writer, x: Operand, vertical: Operand, horizontal: Operand) -> Value:
    """Each pixel has a kernel of its own, the outer product of two vectors."""
    taps = vertical.shape[1], horizontal.shape[1]
    sizes = tuple(size - count + 1 for size, count in zip(x.shape[2:], taps, strict=True))
    if vertical.shape[2:] != sizes or horizontal.shape[2:] != sizes:
        raise UntranslatableError(
            "its kernels and output differ in size, which spoils nnabla's gradient"
        )
    windows = g.unfold(g.unfold(x, 2, taps[0], 1), 3, taps[1], 1)
    rows = g.einsum("bchwji,bihw->bchwj", windows, horizontal)
    return g.einsum("bchwj,bjhw->bchw", rows, vertical)


@translates("PatchCorrelation")
def _patch_correlation(
    g: Writer,
    x: Operand,
    other: Operand,
    *,
    patch: Sizes,
    shift: Sizes,
    patch_step: Sizes,
    shift_step: Sizes,
    padding: Sizes,
) -> Value:
    """The channels come last. Each shift of `other` gives an image of products."""
    borders = [(padding[0], padding[1]), (padding[2], padding[3]), (0, 0)]
    first = padded(x, borders)
    shifted = padded(padded(other, borders), [(shift[0],) * 2, (shift[1],) * 2, (0, 0)])
    for axis, step in enumerate(shift_step, 1):
        shifted = g.unfold(shifted, axis, g.size(first, axis), step)
    products = g.einsum("nyxchw,nhwc->nyxhw", shifted, first)
    sums = g.avg_pool3d(products, (1, *patch), (1, *patch_step), divisor_override=1)
    return g.permute(sums, (0, 3, 4, 1, 2))
