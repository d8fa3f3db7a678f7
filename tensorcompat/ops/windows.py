"""The windows of pooling: their checks, and where along an axis they lie."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.convolution import PerAxis, check_input_shape
from tensorcompat.ops.movement import narrow, pad_zeros, take_table
from tensorcompat.ops.result_types import spatial_axes
from tensorcompat.ops.views import window_span

# None keeps an axis as it is.
OutputSize: TypeAlias = int | Sequence[int | None]


class Windows(NamedTuple):
    """The windows along one axis of `length` elements."""

    length: int
    taps: int
    stride: int
    padding: int
    dilation: int
    ceil_mode: bool

    @property
    def span(self) -> int:
        return window_span(self.taps, self.dilation)

    @property
    def number(self) -> int:
        """How many there are. `ceil_mode` keeps a partial one, unless it starts in the padding."""
        room = self.length + 2 * self.padding - self.span
        if not self.ceil_mode:
            return room // self.stride + 1
        return min(room + self.stride - 1, self.length + self.padding - 1) // self.stride + 1

    @property
    def overhang(self) -> int:
        """How far the last one reaches beyond the padding."""
        return max((self.number - 1) * self.stride + self.span - self.length - 2 * self.padding, 0)

    def starts(self) -> Array:
        return np.arange(self.number) * self.stride - self.padding

    def ends(self) -> tuple[Array, Array]:
        """The first and the last position that each reads outside the padding."""
        starts = self.starts()
        first = np.where(starts < 0, starts % self.dilation, starts)
        limit = np.minimum(starts + self.span, self.length) - 1
        return first, limit - (limit - starts) % self.dilation


def windows_of(
    x: Tensor,
    kernel_size: Shape,
    stride: Shape,
    padding: Shape,
    ceil_mode: bool,
    dilation: Shape | None = None,
) -> list[Windows]:
    lengths = tuple(x.shape)[-len(stride) :]
    axes = zip(lengths, kernel_size, stride, padding, dilation or (1,) * len(stride), strict=True)
    return [Windows(*axis, ceil_mode) for axis in axes]


def checked_geometry(
    spatial: int,
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    ceil_mode: bool,
    dilation: Shape | None = None,
) -> dict[str, Any]:
    """Checks the arguments that all poolings share, and gives them as a kernel takes them."""
    check_input_shape(spatial, tuple(x.shape))
    taps = checks.per_axis(kernel_size, "kernel_size", spatial, minimum=1)
    strides = checked_strides(stride, taps)
    pads = checks.per_axis(padding, "padding", spatial, minimum=0)
    ceil_mode = checks.flag(ceil_mode, "ceil_mode")
    for axis in windows_of(x, taps, strides, pads, ceil_mode, dilation):
        if 2 * axis.padding > axis.taps:
            raise ArgumentError(f"padding must be at most half of kernel_size {taps}; got {pads}")
        padded = axis.length + 2 * axis.padding
        if axis.span > padded + (axis.stride - 1 if ceil_mode else 0):
            raise ArgumentError(
                "a window must fit in the padded input; "
                f"it spans {axis.span}, and the input {padded}"
            )
        if axis.padding and axis.dilation > 1 and axis.dilation > axis.length:
            _require_an_element_in_each(axis)
    return {"kernel_size": taps, "stride": strides, "padding": pads, "ceil_mode": ceil_mode}


def checked_strides(stride: PerAxis | None, taps: Shape) -> Shape:
    """Without a stride, the windows lie side by side."""
    unset = stride is None or (isinstance(stride, (tuple, list)) and not stride)
    return taps if unset else checks.per_axis(stride, "stride", len(taps), minimum=1)


def _require_an_element_in_each(axis: Windows) -> None:
    for window in range(axis.number):
        start = window * axis.stride - axis.padding
        if start < 0 and start % axis.dilation >= axis.length:
            raise ArgumentError(
                f"each window must hold an element of the input; with padding {axis.padding} and "
                f"dilation {axis.dilation}, one steps over all {axis.length}"
            )


def checked_output_size(spatial: int, x: Tensor, asked: Any) -> Shape:
    """Checks the arguments of an adaptive pooling, and gives the number of windows by axis."""
    checks.floats(input=x)
    shape = tuple(x.shape)
    check_input_shape(spatial, shape)
    if isinstance(asked, (tuple, list)) and len(asked) == spatial:
        asked = [
            old if new is None else new for old, new in zip(shape[-spatial:], asked, strict=True)
        ]
    sizes = checks.per_axis(asked, "output_size", spatial, minimum=0)
    checks.allocatable((*shape[:-spatial], *sizes), x)
    return sizes


def adaptive_type(
    rank: int, x: TensorType, output_size: Any, return_indices: bool = False
) -> TensorType | list[TensorType]:
    sizes = (old if new is None else new for old, new in spatial_axes(x, rank, output_size))
    out = x.with_shape((*x.shape[:-rank], *sizes))
    return [out, out.with_dtype("int64")] if return_indices else out


def adaptive_ends(length: int, count: int) -> tuple[Array, Array]:
    """The first and the last position of each of `count` windows that cover an axis."""
    edges = np.arange(count + 1) * length
    return edges[:-1] // count, (edges[1:] - 1) // count


def without_windows(x: Tensor, sizes: Shape) -> Tensor:
    """The empty result of a pooling to `sizes`, of which one is 0."""
    shape = (*tuple(x.shape)[: -len(sizes)], *sizes)
    return ops.reshape(narrow(x, dim=0, start=0, length=0), shape)


def with_batch(x: Tensor, spatial: int) -> Tensor:
    return x if len(x.shape) == spatial + 2 else ops.unsqueeze(x, 0)


def batched_like(out: Tensor, x: Tensor) -> Tensor:
    """Undoes `with_batch(x)` on a result."""
    return out if len(out.shape) == len(x.shape) else ops.reshape(out, tuple(out.shape)[1:])


def take_or_zero(x: Tensor, table: Array, used: Array, dim: int) -> Tensor:
    """`take_table`, with zeros where `used` is False. A weight of 0 would let NaN through."""
    if used.all():
        return take_table(x, table, dim)
    padded = pad_zeros(x, dim=dim, before=0, after=1)
    return take_table(padded, np.where(used, table, x.shape[dim]), dim)


def reference_windows(
    lengths: Sequence[int], kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil: bool
) -> Iterator[list[Array]]:
    """For references: by axis, the positions of each window. Those of the padding lie outside."""
    stride = kernel_size if stride is None or np.size(stride) == 0 else stride
    for length, taps, step, pad, gap in np.broadcast(
        lengths, kernel_size, stride, padding, dilation
    ):
        last_start = length + pad - gap * (taps - 1) - 1 + (step - 1 if ceil else 0)
        starts = range(-pad, min(last_start + 1, length), step)
        yield [start + gap * np.arange(taps) for start in starts]


def reference_adaptive_windows(lengths: Sequence[int], output_size: Any) -> Iterator[list[Array]]:
    """The same for an adaptive pooling."""
    for length, asked in np.broadcast(lengths, np.array(output_size, object)):
        size = length if asked is None else asked
        yield [
            np.arange(math.floor(i * length / size), math.ceil((i + 1) * length / size))
            for i in range(size)
        ]
