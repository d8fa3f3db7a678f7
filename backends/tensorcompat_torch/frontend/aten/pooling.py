"""Pooling over one to three axes, and unpooling."""

from __future__ import annotations

import functools
from typing import Any

from tensorcompat.porting.frontend import Lengths, PerAxis, per_axis
from tensorcompat_torch.frontend.aten.formulas import same_arguments
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

same_arguments("adaptive_avg_pool1d")
same_arguments("adaptive_avg_pool2d", "adaptive_avg_pool2d", "_adaptive_avg_pool2d")
same_arguments("adaptive_avg_pool3d", "adaptive_avg_pool3d", "_adaptive_avg_pool3d")


def _geometry(spatial: int, kernel: PerAxis, stride: PerAxis, *others: Any) -> list[Lengths]:
    """The kernel, stride, padding and perhaps dilation, with a number for each axis."""
    return [per_axis(values, spatial) for values in (kernel, stride or kernel, *others)]


def _maxima(g: Writer, op: str, x: Operand, *options: Any) -> Value | list[Value]:
    """Two nodes, so that the indices are not computed unless they are used."""
    values = g.call(op, x, *options)
    if len(g.results) == 1:
        return values
    return [values, g.item(g.call(op, g.stop_gradient(x), *options, True), 1)]


def _max_pool(spatial: int, g: Writer, x: Operand, *window: Any) -> Value | list[Value]:
    return _maxima(g, f"max_pool{spatial}d", x, *_geometry(spatial, *window[:4]), window[4])


def _adaptive_max_pool(spatial: int, g: Writer, x: Operand, sizes: Lengths) -> Value | list[Value]:
    return _maxima(g, f"adaptive_max_pool{spatial}d", x, per_axis(sizes, spatial))


def _avg_pool(spatial: int, g: Writer, x: Operand, *window: Any) -> Value:
    return g.call(f"avg_pool{spatial}d", x, *_geometry(spatial, *window[:3]), *window[3:])


for _axes in (1, 2, 3):
    _max = f"max_pool{_axes}d"
    translates(_max, f"{_max}_with_indices")(functools.partial(_max_pool, _axes))
    translates(f"adaptive_{_max}")(functools.partial(_adaptive_max_pool, _axes))
    translates(f"avg_pool{_axes}d")(functools.partial(_avg_pool, _axes))


@translates("max_unpool2d", "max_unpool3d")
def _max_unpool(g: Writer, x: Operand, indices: Operand, sizes: Lengths, *_: object) -> Value:
    return g.call(f"max_unpool{len(sizes)}d", x, indices, output_size=sizes, torch_gradient=True)
