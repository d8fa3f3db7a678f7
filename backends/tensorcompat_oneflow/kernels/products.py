"""Matrix products."""

from __future__ import annotations

import functools

import oneflow as flow

from tensorcompat.extend import KERNELS as CORE
from tensorcompat.extend import Tensor, ops
from tensorcompat_oneflow.kernels.tables import KERNELS


@KERNELS.register("matmul")
def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if a.is_floating_point():
        return flow.matmul(a, b)
    # Quirk: integers are multiplied as floats. A loop keeps the memory to that of the result.
    narrow = CORE["narrow"]
    products = (
        ops.mul(
            narrow(a, dim=a.ndim - 1, start=start, length=length).unsqueeze(-1),
            narrow(b, dim=b.ndim - 2, start=start, length=length).unsqueeze(-3),
        )
        for start, length in _blocks(
            a.shape[-1], max(2**22 // (a.numel() * b.shape[-1] // a.shape[-1]), 1)
        )
    )
    return functools.reduce(ops.add, (ops.sum(x, -2, dtype=a.dtype) for x in products))


def _blocks(count: int, size: int) -> list[tuple[int, int]]:
    return [(start, min(size, count - start)) for start in range(0, count, size)]
