"""Kernels that rank values."""

from __future__ import annotations

import math

from tensorcompat.extend import Tensor, UnsupportedError
from tensorcompat_nnabla import functions as F
from tensorcompat_nnabla.kernels.movement import broadcast, reshape, swap_axes
from tensorcompat_nnabla.kernels.reductions import detached, stretch
from tensorcompat_nnabla.kernels.tables import KERNELS
from tensorcompat_nnabla.tensors import EXACT_LIMIT

# How many of each the finite float32 values from 1 up have.
_MANTISSAS = EXACT_LIMIT // 2
_EXPONENTS = 128
LONGEST_SORT = _MANTISSAS


def _counting(shape: tuple[int, int], dim: int) -> Tensor:
    """Each entry's position along `dim`."""
    positions = reshape(F.arange(0, shape[dim]), (shape[0], 1) if dim == 0 else (1, shape[1]))
    return broadcast(positions, shape)


def _reordered(rows: Tensor, order: Tensor) -> Tensor:
    return F.gather_nd(rows, F.stack(_counting(rows.shape, 0), order))


def _order(rows: Tensor) -> Tensor:
    """Sorts rows that hold no NaN. Equal values may come in any order."""
    return F.sort(rows, 1, only_index=True)


def _ranks(rows: Tensor) -> Tensor:
    """For each value, how many different ones in its row are smaller. NaN is the largest."""
    count, size = rows.shape
    numbers = F.reset_nan(rows, math.inf)
    order = _order(numbers)
    ordered = _reordered(numbers, order)
    rises = F.not_equal(stretch(ordered, 1, 1, size - 1), stretch(ordered, 1, 0, size - 1))
    ranks = F.cumsum(F.concatenate(F.constant(0, (count, 1)), rises, axis=1), 1)
    return F.add2(_reordered(ranks, _order(order)), F.isnan(rows))


def _divided(numbers: Tensor, power_of_two: int) -> tuple[Tensor, Tensor]:
    """The quotients and the remainders."""
    quotients = F.floor(F.mul_scalar(numbers, 1 / power_of_two))
    return quotients, F.add2(numbers, F.mul_scalar(quotients, -power_of_two))


def _keys(exponents: Tensor, mantissas: Tensor) -> Tensor:
    """Floats in the order of these pairs. With the exponent's bits, no row needs a fifth digit."""
    fractions = F.add_scalar(F.mul_scalar(mantissas, 1 / _MANTISSAS), 1)
    return F.mul2(fractions, F.r_pow_scalar(exponents, 2))


@KERNELS.register("argsort")
def _argsort(x: Tensor, *, dim: int, descending: bool) -> Tensor:
    """Quirk: nnabla's sort is not stable, so it gets keys that differ: a rank, then a position."""
    size = x.shape[dim]
    if size == 1:
        return F.constant(0, x.shape)
    if size > LONGEST_SORT:
        raise UnsupportedError(f"nnabla sorts at most 2**23 values along an axis; got {size}")
    swapped = swap_axes(detached(x), dim, x.ndim - 1)
    ranks = _ranks(reshape(swapped, (x.size // size, size)))
    ranks = F.r_sub_scalar(ranks, size) if descending else ranks
    # A key has to be exact in float32, so a long row is sorted by one digit of its ranks at a time.
    room = 2 ** ((_MANTISSAS // size).bit_length() - 1)
    base = room * _EXPONENTS
    order = positions = _counting(ranks.shape, 1)
    highest = size
    while highest:
        rest, digits = _divided(ranks, base)
        high, low = _divided(digits, room)
        step = _order(_keys(high, F.add2(F.mul_scalar(low, size), positions)))
        order, ranks, highest = _reordered(order, step), _reordered(rest, step), highest // base
    return swap_axes(reshape(order, swapped.shape), dim, x.ndim - 1)
