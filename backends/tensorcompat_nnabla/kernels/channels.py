"""Arithmetic with one value for each channel, which nnabla's broadcasts make slow and inexact."""

from __future__ import annotations

import math
from dataclasses import dataclass

import nnabla.functions as F
from nnabla import function_bases

from tensorcompat.extend import Shape, Tensor
from tensorcompat_nnabla.kernels.movement import broadcast, reshape
from tensorcompat_nnabla.kernels.reductions import RUNNING_SUM_LIMIT, total

# A row is summed in 8 lanes, so this one loses about as much as the longest running sum.
_LONGEST_ROW = 3200


@dataclass(frozen=True)
class Channels:
    """Sees a tensor as (batch, count, blocks, length), and holds it in a shape to convolve."""

    batch: int
    count: int
    blocks: int
    length: int

    @staticmethod
    def of(x: Tensor, batch: int, count: int) -> Channels | None:
        """None if the sums in a backward pass would be too long to stay accurate."""
        size = x.size // (batch * count)
        fewest = math.ceil(size / _LONGEST_ROW)
        blocks = next((n for n in range(fewest, RUNNING_SUM_LIMIT + 1) if size % n == 0), None)
        if blocks is None or batch > RUNNING_SUM_LIMIT:
            return None
        return Channels(batch, count, blocks, size // blocks)

    def arrange(self, x: Tensor) -> Tensor:
        """A reshape takes longer than the arithmetic, so a batch of images stays as it is."""
        is_arranged = x.ndim == 4 and x.shape[:2] == (self.batch, self.count * self.blocks)
        return x if is_arranged else self._in_rows(x)

    def sum(self, x: Tensor) -> Tensor:
        return self._over_rows(F.sum(x, (2, 3)))

    def mean(self, x: Tensor) -> Tensor:
        return self._averaged(self.sum(x))

    def mean_square(self, x: Tensor) -> Tensor:
        rows = self._in_rows(x)
        return self._averaged(self._over_rows(F.batch_matmul(rows, rows, transpose_b=True)))

    def affine(
        self, x: Tensor, scale: Tensor = None, shift: Tensor = None, *, centre: Tensor = None
    ) -> Tensor:
        """`(x - centre) * scale + shift`, by depthwise convolutions with one tap."""
        if not any(part is not None and part.need_grad for part in (x, scale, shift, centre)):
            return self._affine_without_gradient(x, scale, shift, centre)
        if centre is not None:
            x = self._convolved(x, None, F.mul_scalar(centre, -1))
        return x if scale is None and shift is None else self._convolved(x, scale, shift)

    def _convolved(self, x: Tensor, scale: Tensor | None, shift: Tensor | None) -> Tensor:
        rows = x.shape[1]
        taps = self._for_each_row(scale, 1, (rows, 1, 1))
        return F.depthwise_convolution(x, taps, self._for_each_row(shift, 0, (rows,)))

    def _affine_without_gradient(
        self, x: Tensor, scale: Tensor | None, shift: Tensor | None, centre: Tensor | None
    ) -> Tensor:
        """A depthwise convolution never frees its copy of `x`. This has a slow gradient instead."""
        beta, gamma, mean, variance = (
            self._for_each_row(values, default, (1, x.shape[1], 1, 1))
            for values, default in ((shift, 0), (scale, 1), (centre, 0), (None, 1))
        )
        return function_bases.batch_normalization(
            x, beta, gamma, mean, variance, eps=0, batch_stat=False
        )

    def _in_rows(self, x: Tensor) -> Tensor:
        return reshape(x, (self.batch, self.count * self.blocks, 1, self.length))

    def _averaged(self, sums: Tensor) -> Tensor:
        return F.div2(sums, F.constant(self.batch * self.blocks * self.length, sums.shape))

    def _over_rows(self, sums: Tensor) -> Tensor:
        if self.batch * self.blocks > 1:
            sums = total(reshape(sums, (self.batch, self.count, self.blocks)), dims=(0, 2))
        return reshape(sums, (self.count,))

    def _for_each_row(self, values: Tensor | None, default: float, shape: Shape) -> Tensor:
        if values is None:
            return F.constant(default, shape)
        if self.blocks > 1:
            values = broadcast(reshape(values, (self.count, 1)), (self.count, self.blocks))
        return reshape(values, shape)
