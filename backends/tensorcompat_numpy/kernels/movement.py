"""Kernels that move values."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from tensorcompat.extend import Array, Shape
from tensorcompat_numpy.kernels.tables import KERNELS

KERNELS.update(
    reshape=lambda x, shape: x.reshape(shape),
    permute=lambda x, dims: x.transpose(dims),
    broadcast_to=lambda x, shape: np.broadcast_to(x, shape).copy(),
    cat=lambda *parts, dim: np.concatenate(parts, dim),
    narrow=lambda x, dim, start, length: x[_along(dim, slice(start, start + length))],
    slice_axis=lambda x, dim, start, stop, step: x[_along(dim, slice(start, stop, step))],
    split=lambda x, dim, sizes: tuple(np.split(x, np.cumsum(sizes[:-1]), dim)),
    take=lambda x, index, dim: np.take(x, index, dim),
)


def _along(dim: int, key: slice | Array) -> Any:
    return (*[slice(None)] * dim, key)


@KERNELS.register("put")
def _put(x: Array, index: Array, *, dim: int, length: int) -> Array:
    # A long run of float32 additions into one place would lose digits.
    wide = np.float64 if x.dtype.kind == "f" else x.dtype
    out = np.zeros((*x.shape[:dim], length, *x.shape[dim + 1 :]), wide)
    np.add.at(out, _along(dim, index), x.astype(wide, copy=False))
    return out.astype(x.dtype, copy=False)


@KERNELS.register("as_strided")
def _as_strided(flat: Array, *, size: Shape, stride: Shape, offset: int) -> Array:
    steps = [step * flat.strides[0] for step in stride]
    return as_strided(flat[offset:], size, steps, writeable=False)


@KERNELS.register("unfold")
def _unfold(x: Array, *, dim: int, size: int, step: int, dilation: int) -> Array:
    windows = sliding_window_view(x, dilation * (size - 1) + 1, dim)
    return np.asarray(windows[_along(dim, slice(None, None, step))][..., ::dilation])
