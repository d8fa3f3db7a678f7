"""The short-time Fourier transform, as two stages of small matrix products.

A frame of `rows * columns` samples is laid out as a matrix. The first stage transforms each column,
and the second combines the columns into bins, as Cooley and Tukey do. For 1024 samples that takes a
tenth of the multiplications of one product with the whole basis, and a tenth of its memory.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import nnabla as nn
import numpy as np

from tensorcompat.extend import Array, Tensor, ops
from tensorcompat_nnabla import functions as F, tensors
from tensorcompat_nnabla.kernels.movement import reshape
from tensorcompat_nnabla.kernels.tables import KERNELS

# With shorter frames, moving the values between the stages takes longer than they save.
_SHORTEST_FRAME = 256
_FEWEST_COLUMNS = 4


class _Plan(NamedTuple):
    # (1, residues * 2, rows): the one-sided basis of a column.
    first: Array
    # (residues, columns * 2): the rows of the first stage's result that each residue reads.
    regrouping: Array
    # (residues, slots * 2, columns * 2): each residue serves a bin in each of its slots.
    second: Array
    # (bins, 2): the rows of the second stage's result.
    ordering: Array


def _roots(turns: Array, period: int) -> Array:
    """The real and imaginary parts of `exp(-2πi * turns / period)`, on a new last axis."""
    angles = turns % period * (-2 * math.pi / period)
    roots = np.stack([np.cos(angles), np.sin(angles)], -1)
    return np.where(np.abs(roots) < 1e-15, 0, roots)


@functools.lru_cache(maxsize=16)
def _plan(rows: int, columns: int, bins: int) -> _Plan:
    residues = rows // 2 + 1
    first = _roots(np.outer(np.arange(residues), np.arange(rows)), rows).transpose(0, 2, 1)
    regrouping = np.arange(columns * residues * 2).reshape(columns, residues, 2).transpose(1, 0, 2)

    # A column is real, so the upper half of its spectrum is the conjugate of the lower.
    remainder = np.arange(bins) % rows
    residue = np.minimum(remainder, rows - remainder)
    sign = np.where(residue == remainder, 1, -1)[:, None]
    slot = np.empty(bins, int)
    for value in range(residues):
        slot[residue == value] = np.arange(np.count_nonzero(residue == value))
    twiddles = _roots(np.outer(np.arange(bins), np.arange(columns)), rows * columns)
    cosine, sine = twiddles[..., 0], twiddles[..., 1]
    slots = int(slot.max()) + 1
    second = np.zeros((residues, slots, 2, columns, 2), np.float32)
    second[residue, slot, 0] = np.stack([cosine, -sign * sine], -1)
    second[residue, slot, 1] = np.stack([sine, sign * cosine], -1)
    return _Plan(
        first.reshape(1, -1, rows).astype(np.float32),
        regrouping.reshape(residues, -1).astype(np.int32),
        second.reshape(residues, slots * 2, columns * 2),
        ((residue * slots + slot)[:, None] * 2 + np.arange(2)).astype(np.int32),
    )


def _table(array: Array) -> Tensor:
    """A copy, since whoever saves and loads a graph's tables can write to them."""
    return tensors.as_variable(nn.NdArray.from_numpy_array(array), array.dtype.name)


@KERNELS.register("stft")
def _stft(x: Tensor, window: Tensor, *, hop: int, bins: int) -> Any:
    size = window.size
    columns = max(n for n in range(1, math.isqrt(size) + 1) if size % n == 0)
    if size < _SHORTEST_FRAME or columns < _FEWEST_COLUMNS:
        return NotImplemented
    rows = size // columns
    first, regrouping, second, ordering = map(_table, _plan(rows, columns, bins))
    frames = ops.unfold(x, -1, size, hop)
    count, leading = frames.size // size, frames.shape[:-1]

    # From here on the frames lie along the last axis, so that `embed` moves long rows.
    samples = F.transpose(reshape(frames, (count, rows, columns)), (2, 1, 0))
    tapers = F.transpose(reshape(window, (rows, 1, columns)), (2, 1, 0))
    parts = F.batch_matmul(F.mul2(first, tapers), samples)
    parts = F.batch_matmul(second, F.embed(regrouping, reshape(parts, (regrouping.size, count))))
    spectrum = F.embed(ordering, reshape(parts, (parts.size // count, *leading)))
    return F.transpose(spectrum, (2, 0, 3, 1) if x.ndim == 2 else (0, 2, 1))
