"""Pooling over two or three axes, with nnabla's borders."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorcompat.porting.frontend import UntranslatableError, Value, always_equal
from tensorcompat_nnabla.frontend.axes import merged, moved, padded, unmerged
from tensorcompat_nnabla.frontend.table import Operand, Writer, translates

Sizes = Sequence[int]


class _Windows(NamedTuple):
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    ignore_border: bool

    @property
    def is_usual(self) -> bool:
        """Whether a 2-d op has these windows, as long as its `ceil_mode` is `not ignore_border`."""
        if len(self.kernel) != 2 or any(
            2 * p > k for k, p in zip(self.kernel, self.pad, strict=True)
        ):
            return False
        return self.ignore_border or (always_equal(self.kernel, self.stride) and not any(self.pad))

    @property
    def borders(self) -> list[tuple[int, int]]:
        """Without `ignore_border`, there is a window for each start within the input."""
        pairs = zip(self.kernel, self.pad, strict=True)
        return [(pad, pad if self.ignore_border else size - 1) for size, pad in pairs]

    def of(self, x: Value, fill: float) -> Any:
        """With a last axis that holds the elements of each window."""
        g, rank = x.builder, len(self.kernel)
        x = padded(x, self.borders, value=fill)
        for size, step in zip(self.kernel, self.stride, strict=True):
            x = g.unfold(x, -rank, size, step)
        return g.flatten(x, -rank)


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
) -> Any:
    windows = _Windows(tuple(kernel), tuple(stride or kernel), tuple(pad), ignore_border)
    if any(width >= size for width, size in zip(pad, kernel, strict=True)):
        raise UntranslatableError("some of its windows hold nothing but padding")
    if channel_last:
        x = moved(x, -1, -len(kernel) - 1)
    windows = _fitted(x, windows)
    # This is how nnabla's models pool globally.
    is_whole = always_equal(windows.kernel, x.shape[2:]) and ignore_border and not any(pad)
    if kind == "average" and is_whole and len(kernel) == 2:
        y = g.adaptive_avg_pool2d(x, 1)
    elif windows.is_usual:
        y = _usual(g, kind, x, windows, including_pad)
    elif kind == "max":
        elements = windows.of(x, -math.inf)
        y = g.squeeze(g.gather(elements, -1, g.argmax(elements, -1, keepdim=True)), -1)
    else:
        y = g.sum(windows.of(x, 0.0), -1)
        y = y if kind == "sum" else y / _counts(g, x, windows, including_pad)
    return moved(Operand(y, shape=x.shape), -len(kernel) - 1, -1) if channel_last else y


def _fitted(x: Operand, windows: _Windows) -> _Windows:
    """A kernel that is larger than the input still makes one window, if the stride is long."""
    kernel = list(windows.kernel)
    for axis in range(-len(kernel), 0) if windows.ignore_border else ():
        if kernel[axis] > (room := x.shape[axis] + 2 * windows.pad[axis]):
            kernel[axis] = room
    return windows._replace(kernel=tuple(kernel))


def _usual(g: Writer, kind: str, x: Operand, windows: _Windows, including_pad: bool) -> Any:
    options: dict[str, Any] = {} if windows.ignore_border else {"ceil_mode": True}
    if kind == "sum":
        options["divisor_override"] = 1
    elif kind == "average" and not including_pad:
        options["count_include_pad"] = False
    op = "max_pool2d" if kind == "max" else "avg_pool2d"
    if x.ndim in (3, 4):
        return g.call(op, x, *windows[:3], **options)
    return unmerged(
        g, g.call(op, merged(x, 0, x.ndim - 2), *windows[:3], **options), x, x.ndim - 2, 3
    )


def _counts(g: Writer, x: Operand, windows: _Windows, including_pad: bool) -> Any:
    ones = g.ones(g.sizes(x, range(-len(windows.kernel), 0)))
    if not including_pad:
        return g.sum(windows.of(ones, 0.0), -1)
    ones = padded(ones, [(pad, pad) for pad in windows.pad], value=1.0)
    ones = padded(ones, [(0, after - before) for before, after in windows.borders])
    return g.sum(
        windows._replace(pad=(0,) * len(windows.pad), ignore_border=True).of(ones, 0.0), -1
    )


translates("MaxPooling")(functools.partial(_pooling, "max"))
translates("AveragePooling")(functools.partial(_pooling, "average"))
translates("SumPooling")(functools.partial(_pooling, "sum"))


@translates("GlobalAveragePooling")
def _global_average(g: Writer, x: Operand) -> Any:
    if x.ndim != 4:
        raise UntranslatableError(f"its input must have 4 axes; got {x.ndim}")
    return g.adaptive_avg_pool2d(x, 1)
