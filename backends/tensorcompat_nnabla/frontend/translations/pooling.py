"""Pooling over two or three axes, with nnabla's borders."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorcompat.porting.frontend import UntranslatableError, Value, always_equal
from tensorcompat_nnabla.frontend.axes import merged, moved, padded, unmerged
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates

Sizes = Sequence[int]


class _Windows(NamedTuple):
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    ignore_border: bool

    @property
    def is_usual(self) -> bool:
        """Whether an op has these windows, as long as its `ceil_mode` is `not ignore_border`."""
        if any(2 * pad > size for size, pad in zip(self.kernel, self.pad, strict=True)):
            return False
        return self.ignore_border or (always_equal(self.kernel, self.stride) and not any(self.pad))

    @property
    def borders(self) -> list[tuple[int, int]]:
        """Without `ignore_border`, there is a window for each start within the input."""
        pairs = zip(self.kernel, self.pad, strict=True)
        return [(pad, pad if self.ignore_border else size - 1) for size, pad in pairs]

    @property
    def without_borders(self) -> _Windows:
        """The same windows, on an input that has been padded by `borders`."""
        return self._replace(pad=(0,) * len(self.pad), ignore_border=True)


def _pooling(
    kind: str,
    g: Writer,
    x: Operand,
    *,
    kernel: Sizes,
    stride: Sizes,
    ignore_border: bool,
    pad: Sizes,
    channel_last: bool = False,
    including_pad: bool = True,
) -> Value:
    if channel_last:
        x = moved(x, -1, -len(kernel) - 1)
    windows = _checked_windows(x, kernel, stride, pad, ignore_border)
    # This is how nnabla's models pool globally.
    is_whole = always_equal(windows.kernel, x.shape[2:]) and ignore_border and not any(pad)
    if kind == "average" and is_whole:
        y = g.call(f"adaptive_avg_pool{len(kernel)}d", x, 1)
    elif windows.is_usual:
        y = _usual(g, kind, x, windows, including_pad)
    else:
        wider = padded(x, windows.borders, value=-math.inf if kind == "max" else 0.0)
        how = "max" if kind == "max" else "sum"
        y = _usual(g, how, Operand(wider, shape=x.shape), windows.without_borders)
        y = y / _counts(g, x, windows, including_pad) if kind == "average" else y
    return moved(Operand(y, shape=x.shape), -len(kernel) - 1, -1) if channel_last else y


def _checked_windows(
    x: Operand, kernel: Sizes, stride: Sizes, pad: Sizes, ignore_border: bool
) -> _Windows:
    """A kernel that is larger than the input still makes one window, if the stride is long."""
    if any(width >= size for width, size in zip(pad, kernel, strict=True)):
        raise UntranslatableError("some of its windows hold nothing but padding")
    fitted = list(kernel)
    for axis in range(-len(kernel), 0) if ignore_border else ():
        if kernel[axis] > (room := x.shape[axis] + 2 * pad[axis]):
            fitted[axis] = room
    return _Windows(tuple(fitted), tuple(stride or kernel), tuple(pad), ignore_border)


def _usual(
    g: Writer, kind: str, x: Operand, windows: _Windows, including_pad: bool = True
) -> Value:
    options: dict[str, Any] = {} if windows.ignore_border else {"ceil_mode": True}
    if kind == "sum":
        options["divisor_override"] = 1
    elif kind == "average" and not including_pad:
        options["count_include_pad"] = False
    rank = len(windows.kernel)
    op, leading = f"{'max' if kind == 'max' else 'avg'}_pool{rank}d", x.ndim - rank
    if leading in (1, 2):
        return g.call(op, x, *windows[:3], **options)
    y = g.call(op, merged(x, 0, leading), *windows[:3], **options)
    return unmerged(g, y, x, leading, rank + 1)


def _counts(g: Writer, x: Operand, windows: _Windows, including_pad: bool) -> Value:
    rank = len(windows.kernel)
    ones = g.ones(g.sizes(x, range(-rank, 0)))
    ones = padded(ones, [(pad, pad) for pad in windows.pad], value=float(including_pad))
    ones = padded(ones, [(0, after - before) for before, after in windows.borders])
    return _usual(g, "sum", Operand(ones, shape=x.shape[-rank:]), windows.without_borders)


translates("MaxPooling")(functools.partial(_pooling, "max"))
translates("AveragePooling")(functools.partial(_pooling, "average"))
translates("SumPooling")(functools.partial(_pooling, "sum"))


@translates("MaxPoolingBackward", takes=(Kind.FLOAT, Kind.FIXED))
def _max_pooling_backward(
    g: Writer,
    cotangent: Operand,
    x: Operand,
    *,
    kernel: Sizes,
    stride: Sizes,
    ignore_border: bool,
    pad: Sizes,
    channel_last: bool = False,
) -> Value:
    """`nn.grad` makes it. Each cotangent is added at the maximum of its window."""
    if channel_last:
        raise UntranslatableError("with channel_last, nnabla's own result is wrong on a CPU")
    rank = len(kernel)
    windows, leading = _checked_windows(x, kernel, stride, pad, ignore_border), x.ndim - rank
    wider = padded(merged(x, 0, leading), windows.borders, value=-math.inf)
    found = g.call(f"max_pool{rank}d", wider, *windows[:2], return_indices=True)
    places, values = (
        g.flatten(each, 1) for each in (g.item(found, 1), merged(cotangent, 0, leading))
    )
    sums = g.scatter_add(g.zeros_like(g.flatten(wider, 1)), 1, places, values)
    cuts = [(-before, -after) for before, after in windows.borders]
    return g.reshape(padded(g.reshape(sums, g.sizes(wider, range(rank + 1))), cuts), g.sizes(x))


@translates("GlobalAveragePooling")
def _global_average(g: Writer, x: Operand) -> Value:
    if x.ndim != 4:
        raise UntranslatableError(f"its input must have 4 axes; got {x.ndim}")
    return g.adaptive_avg_pool2d(x, 1)
