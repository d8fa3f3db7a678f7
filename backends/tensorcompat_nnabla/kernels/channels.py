"""Arithmetic with one value for each channel, which nnabla's broadcasts make slow and inexact."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tensorcompat.extend import Shape, Tensor
from tensorcompat_nnabla import functions as F
from tensorcompat_nnabla.kernels.movement import broadcast, reshape
from tensorcompat_nnabla.kernels.reductions import RUNNING_SUM_LIMIT, total

# A row is summed in 8 lanes, so this one loses about as much as the longest running sum.
_LONGEST_ROW = 3200
_SHORT_ROW = 256
# From this length up, a row repays the fixed cost of being one group of a convolution.
_LONG_GROUP = 128


@dataclass(frozen=True)
class Channels:
    """Sees a tensor as (batch, count, blocks, length), and holds it in a shape to convolve."""

    batch: int
    count: int
    blocks: int
    length: int

    @staticmethod
    def of(x: Tensor, batch: int, count: int, longest_row: int = _LONGEST_ROW) -> Channels | None:
        """None if the sums in a backward pass would be too long to stay accurate."""
        size = x.size // (batch * count)
        fewest = math.ceil(size / longest_row)
        blocks = next((n for n in range(fewest, RUNNING_SUM_LIMIT + 1) if size % n == 0), None)
        if blocks is None or batch > RUNNING_SUM_LIMIT:
            return None
        return Channels(batch, count, blocks, size // blocks)

    def arrange(self, x: Tensor) -> Tensor:
        """A reshape takes longer than the arithmetic, so a batch of images stays as it is."""
        is_arranged = x.ndim == 4 and x.shape[:2] == (self.batch, self.count * self.blocks)
        return x if is_arranged else reshape(x, self._shape)

    def sum(self, x: Tensor) -> Tensor:
        if self.length <= RUNNING_SUM_LIMIT:
            return self._over_rows(F.sum(x, (2, 3)))
        if max(x.shape[2:]) <= RUNNING_SUM_LIMIT:
            return self._over_rows(F.sum(F.sum(x, 3), 2))
        short = self._in_short_rows(x)
        return short._over_rows(F.sum(reshape(x, short._shape), (2, 3)))

    def mean(self, x: Tensor) -> Tensor:
        return self._averaged(self.sum(x))

    def mean_square(self, x: Tensor, *, shares: bool = False) -> Tensor:
        """With `shares`, it reads `x` in place."""
        short = self._in_short_rows(x)
        rows = F.reshape(x, short._shape, inplace=True) if shares else reshape(x, short._shape)
        return short._averaged(short._over_rows(F.batch_matmul(rows, rows, transpose_b=True)))

    def affine(
        self, x: Tensor, scale: Tensor = None, shift: Tensor = None, *, centre: Tensor = None
    ) -> Tensor:
        """`(x - centre) * scale + shift`, by convolutions with one tap."""
        scale, shift, centre = map(self._for_each_row, (scale, shift, centre))
        is_one_step = centre is None or (scale is None and shift is None)
        is_long = is_one_step and self.length >= _LONG_GROUP
        if not (is_long or needs_gradient(x, scale, shift, centre)):
            return affine_along(x, 1, scale, shift, centre)
        if centre is not None:
            x = _convolved(x, None, F.mul_scalar(centre, -1))
        return x if scale is None and shift is None else _convolved(x, scale, shift)

    @property
    def _shape(self) -> Shape:
        return self.batch, self.count * self.blocks, 1, self.length

    def _in_short_rows(self, x: Tensor) -> Channels:
        """For the statistics, since centring and scaling magnify their errors."""
        if self.length <= RUNNING_SUM_LIMIT:
            return self
        return Channels.of(x, self.batch, self.count, _SHORT_ROW) or self

    def _averaged(self, sums: Tensor) -> Tensor:
        return F.div2(sums, F.constant(self.batch * self.blocks * self.length, sums.shape))

    def _over_rows(self, sums: Tensor) -> Tensor:
        if self.batch * self.blocks > 1:
            sums = total(reshape(sums, (self.batch, self.count, self.blocks)), dims=(0, 2))
        return reshape(sums, (self.count,))

    def _for_each_row(self, values: Tensor | None) -> Tensor | None:
        if values is None or self.blocks == 1:
            return values
        return broadcast(reshape(values, (self.count, 1)), (self.count, self.blocks))


def needs_gradient(*xs: Tensor | None) -> bool:
    return any(x is not None and x.need_grad for x in xs)


def _shaped(values: Tensor | None, default: float, shape: Shape) -> Tensor:
    return F.constant(default, shape) if values is None else reshape(values, shape)


def _convolved(x: Tensor, scale: Tensor | None, shift: Tensor | None) -> Tensor:
    rows = x.shape[1]
    bias = _shaped(shift, 0, (rows,))
    if needs_gradient(x, scale, shift):
        return F.depthwise_convolution(x, _shaped(scale, 1, (rows, 1, 1)), bias)
    # The depthwise one never frees its copy of `x`, which inference could not afford.
    return F.convolution(x, _shaped(scale, 1, (rows, 1, 1, 1)), bias, group=rows)


def affine_along(
    x: Tensor,
    dim: int,
    scale: Tensor | None,
    shift: Tensor | None,
    centre: Tensor = None,
    variance: Tensor = None,
    eps: float = 0,
) -> Tensor:
    """`(x - centre) * scale / sqrt(variance + eps) + shift` along `dim`. Its gradient is slow."""
    shape = tuple(size if axis == dim else 1 for axis, size in enumerate(x.shape))
    parts = ((shift, 0), (scale, 1), (centre, 0), (variance, 1))
    operands = (_shaped(values, default, shape) for values, default in parts)
    return F.batch_normalization(x, *operands, axes=[dim], eps=eps, batch_stat=False)
