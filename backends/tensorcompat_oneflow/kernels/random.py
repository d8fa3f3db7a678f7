"""Dropout and random draws.

The default generator's state cannot be restored, so under `tc.seeded` each draw has a generator of
its own. Only `uniform` is native then, which gives the same numbers to every order of derivative.
"""

from __future__ import annotations

from typing import Any

import oneflow as flow

from tensorcompat.extend import Shape, Tensor, seeded_block
from tensorcompat_oneflow.kernels.tables import DTYPES, KERNELS


@KERNELS.register("uniform")
def _uniform(like: Tensor, *, shape: Shape) -> Tensor:
    if (block := seeded_block()) is None:
        return flow._C.rand(shape, dtype=flow.float32, device=like.device)
    generator = flow.Generator(str(like.device) if like.is_cuda else "cpu")
    generator.manual_seed(block.next_seed("oneflow"))
    return flow._C.rand(shape, dtype=flow.float32, device=like.device, generator=generator)


@KERNELS.register("randn")
def _randn(like: Tensor, *, shape: Shape, dtype: str) -> Any:
    if seeded_block() or 0 in shape:
        return NotImplemented
    return flow._C.randn(shape, dtype=DTYPES[dtype], device=like.device)


@KERNELS.register("randperm")
def _randperm(like: Tensor, *, n: int) -> Any:
    if seeded_block() or not 0 < n < 2**31:
        return NotImplemented
    return flow._C.randperm(n, dtype=flow.int64, device=like.device)


@KERNELS.register("dropout")
def _dropout(x: Tensor, *, p: float) -> Any:
    if seeded_block():
        return NotImplemented
    # Unlike the native dropout of `x`, a product has derivatives of every order.
    noise = flow._C.dropout(flow._C.constant(x.shape, 1, dtype=x.dtype, device=x.device), p, True)
    if x.dtype == flow.float64:  # Quirk: the scale is rounded to float32.
        noise = flow._C.mul(flow._C.sign(noise), 1 / (1 - p))
    return flow._C.mul(x, noise)
