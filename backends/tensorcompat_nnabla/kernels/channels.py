"""Arithmetic with one value for each channel, which nnabla's broadcasts make slow and inexact."""

from __future__ import annotations

import math
from dataclasses import dataclass

import nnabla.functions as F

from tensorcompat.extend import Tensor
from tensorcompat_nnabla.kernels.movement import broadcast, reshape
from tensorcompat_nnabla.kernels.reductions import RUNNING_SUM_LIMIT, total

_LONGEST_ROW = 2048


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
        return reshape(x, (self.batch, self.count * self.blocks, 1, self.length))

    def sum(self, x: Tensor) -> Tensor:
        return self._over_rows(F.sum(x, 3))

    def mean(self, x: Tensor) -> Tensor:
        return self._averaged(self.sum(x))

    def mean_square(self, x: Tensor) -> Tensor:
        return self._averaged(self._over_rows(F.batch_matmul(x, x, transpose_b=True)))

    def affine(self, x: Tensor, scale: Tensor | None, shift: Tensor | None) -> Tensor:
        """`x * scale + shift`, as a depthwise convolution with one tap."""
        rows = self.count * self.blocks
        taps = F.constant(1, (rows, 1, 1)) if scale is None else self._for_each_row(scale, 1, 1)
        return F.depthwise_convolution(
            x, taps, None if shift is None else self._for_each_row(shift)
        )

    def _averaged(self, sums: Tensor) -> Tensor:
        return F.div2(sums, F.constant(self.batch * self.blocks * self.length, sums.shape))

    def _over_rows(self, sums: Tensor) -> Tensor:
        if self.batch * self.blocks > 1:
            sums = total(reshape(sums, (self.batch, self.count, self.blocks)), dims=(0, 2))
        return reshape(sums, (self.count,))

    def _for_each_row(self, values: Tensor, *trailing: int) -> Tensor:
        if self.blocks > 1:
            values = broadcast(reshape(values, (self.count, 1)), (self.count, self.blocks))
        return reshape(values, (self.count * self.blocks, *trailing))
