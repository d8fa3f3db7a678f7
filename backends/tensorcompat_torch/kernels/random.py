"""Random draws."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Function, Shape, Tensor
from tensorcompat_torch.generators import in_own_stream
from tensorcompat_torch.kernels.tables import DTYPES, KERNELS, may_branch_on


def _drawn(function: Function, like: Tensor, *args: Any, dtype: str) -> Tensor:
    device = like.device
    return in_own_stream(device, lambda: function(*args, dtype=DTYPES[dtype], device=device))


KERNELS.update(
    uniform=lambda like, shape: _drawn(torch.rand, like, shape, dtype="float32"),
    randn=lambda like, shape, dtype: _drawn(torch.randn, like, shape, dtype=dtype),
    randperm=lambda like, n: _drawn(torch.randperm, like, n, dtype="int64"),
)


@KERNELS.register("rand")
def _rand(like: Tensor, *, shape: Shape, dtype: str) -> Any:
    # It rounds a draw to a half and then turns 1 into 0, which makes 0 far too likely.
    if DTYPES[dtype].itemsize < 4:
        return NotImplemented
    return _drawn(torch.rand, like, shape, dtype=dtype)


@KERNELS.register("randint")
def _randint(like: Tensor, *, shape: Shape, low: int, high: int) -> Any:
    # Quirk: it takes a remainder of only 32 random bits, which favours the low end of a wide range.
    if type(high - low) is int and 2**24 < high - low < 2**32:
        return NotImplemented
    return _drawn(torch.randint, like, low, high, shape, dtype="int64")


@KERNELS.register("multinomial")
def _multinomial(x: Tensor, *, count: int, replacement: bool) -> Any:
    # Only the eager CPU kernel reports a bad weight as an error that leaves the device usable.
    if not (x.is_cpu and may_branch_on(x) and x.numel()):
        return NotImplemented
    # Quirk: once the positive weights are used up, it draws positions of weight 0.
    if count > 1 and not replacement and x.count_nonzero(-1).min() < count:
        return NotImplemented
    # Quirk: it adds and divides the weights in their own dtype, which drifts and can overflow.
    try:
        return in_own_stream(x.device, torch.multinomial, x.double(), count, replacement)
    except RuntimeError:
        # The decomposition words the error as every backend does.
        return NotImplemented
