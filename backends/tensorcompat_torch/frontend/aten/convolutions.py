"""Convolutions, and the windows of an image as columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat.porting.frontend import Length, PerAxis, per_axis
from tensorcompat_torch.frontend.aten.formulas import same_arguments
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

same_arguments("im2col")
same_arguments("col2im")


@translates("conv1d", "conv2d", "conv3d")
def _plain(
    g: Writer,
    x: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: Sequence[int],
    padding: PerAxis | str,
    dilation: Sequence[int],
    groups: Length,
) -> Value:
    options = {"stride": (stride, 1), "padding": (padding, 0), "dilation": (dilation, 1)}
    given = {
        name: _short(value) for name, (value, usual) in options.items() if _short(value) != usual
    }
    if groups != 1:
        given["groups"] = groups
    return g.call(f"conv{weight.ndim - 2}d", x, weight, bias, **given)


def _short(setting: PerAxis | str) -> PerAxis | str:
    """One number, if it is the same along each axis."""
    if not isinstance(setting, (list, tuple)):
        return setting
    return setting[0] if len(set(setting)) == 1 else tuple(setting)


@translates("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def _transposed(
    g: Writer, x: Operand, weight: Operand, bias: Operand | None, *options: Any
) -> Value:
    spatial = weight.ndim - 2
    stride, padding, extra, groups, dilation = options
    before_groups = [per_axis(values, spatial) for values in (stride, padding, extra)]
    op = f"conv_transpose{spatial}d"
    return g.call(op, x, weight, bias, *before_groups, groups, per_axis(dilation, spatial))


@translates("convolution")
def _convolution(
    g: Writer, x: Operand, weight: Operand, bias: Operand | None, *options: Any
) -> Value:
    stride, padding, dilation, is_transposed, extra, groups = options
    if is_transposed:
        return _transposed(g, x, weight, bias, stride, padding, extra, groups, dilation)
    return _plain(g, x, weight, bias, stride, padding, dilation, groups)
