"""Pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tensorcompat.extend import Function, Shape, Tensor, windows_of
from tensorcompat_nnabla import functions as F
from tensorcompat_nnabla.kernels.movement import reshape
from tensorcompat_nnabla.kernels.tables import KERNELS


def _is_ordinary(axes: Sequence[Any]) -> bool:
    """Whether no window is dilated, and no window or stride exceeds the input."""
    return all(axis.dilation == 1 and max(axis.taps, axis.stride) <= axis.length for axis in axes)


def _pool(native: Function, x: Tensor, axes: Sequence[Any], **options: Any) -> Tensor:
    """Quirk: nnabla has no pooling over one axis, so that gets a second of size 1."""
    missing = int(len(axes) == 1)
    out = native(
        reshape(x, (*x.shape[:2], *[1] * missing, *x.shape[2:])),
        kernel=[1] * missing + [axis.taps for axis in axes],
        stride=[1] * missing + [axis.stride for axis in axes],
        pad=[0] * missing + [axis.padding for axis in axes],
        **options,
    )
    return reshape(out, (*x.shape[:2], *out.shape[2 + missing :]))


@KERNELS.register("max_pool")
def _max_pool(x: Tensor, **geometry: Any) -> Any:
    axes = windows_of(x, **geometry)
    if not _is_ordinary(axes):
        return NotImplemented
    # Quirk: `ignore_border=False` is not `ceil_mode`. The first element of a window wins a tie,
    # and is never one of these.
    if any(axis.overhang for axis in axes):
        x = F.pad(x, [pad for axis in axes for pad in (0, axis.overhang)], "constant", -math.inf)
    out = _pool(F.max_pooling, x, axes)
    # Quirk: NaN is dropped, unless it comes first in its window.
    has_nan = _pool(F.sum_pooling, F.isnan(x).apply(need_grad=False), axes)
    return F.where(has_nan, F.constant(math.nan, out.shape), out)


@KERNELS.register("avg_pool")
def _avg_pool(x: Tensor, *, count_padding: bool, divisor: int | None, **geometry: Any) -> Any:
    axes = windows_of(x, **geometry)
    if not _is_ordinary(axes) or any(axis.overhang for axis in axes):
        return NotImplemented
    if divisor is not None:
        return F.mul_scalar(_pool(F.sum_pooling, x, axes), 1 / divisor)
    return _pool(F.average_pooling, x, axes, including_pad=count_padding)


@KERNELS.register("adaptive_avg_pool")
def _adaptive_avg_pool(x: Tensor, *, sizes: Shape) -> Any:
    # The decomposition takes a global mean, which keeps more digits than a running sum.
    if max(sizes) == 1:
        return NotImplemented
    if any(length % size for length, size in zip(x.shape[2:], sizes, strict=True)):
        return NotImplemented
    taps = tuple(length // size for length, size in zip(x.shape[2:], sizes, strict=True))
    axes = windows_of(x, taps, taps, (0,) * len(taps), ceil_mode=False)
    return _pool(F.average_pooling, x, axes)
