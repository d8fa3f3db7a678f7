"""Elementwise kernels."""

from __future__ import annotations

import operator
from typing import Any

import torch

from tensorcompat.extend import Tensor
from tensorcompat_torch.kernels.tables import DTYPES, KERNELS, shortcut

for _name in ("sin", "cos", "exp", "log", "sqrt", "rsqrt"):
    # The method skips the argument parser that the function goes through.
    KERNELS[_name] = shortcut(_name)(getattr(torch.Tensor, _name))

KERNELS.update(
    add=operator.add,
    sub=operator.sub,
    mul=operator.mul,
    eq=operator.eq,
    ne=operator.ne,
    lt=operator.lt,
    le=operator.le,
    neg=torch.neg,
    select=lambda a, b, condition: torch.where(condition, a, b),
    astype=lambda x, dtype: x.to(DTYPES[dtype]),
    stop_gradient=torch.Tensor.detach,
)


@KERNELS.register("div")
def _div(a: Any, b: Any) -> Tensor:
    # `number / tensor` multiplies by the reciprocal, which rounds twice and can overflow.
    return torch.div(a, b)


@KERNELS.register("full")
def _full(like: Tensor, *, shape: Any, value: float, dtype: str) -> Tensor:
    native = DTYPES[dtype]
    if native.is_floating_point and abs(value) > torch.finfo(native).max:
        # torch.full refuses a number that a cast would round to infinity.
        return like.new_full(shape, value, dtype=torch.float64).to(native)
    return like.new_full(shape, value, dtype=native)


for _name in "abs sign square reciprocal floor ceil maximum minimum clamp pow expm1 log1p log2 log10 tan asin acos atan atan2 sinh cosh tanh erf logical_and logical_or logical_not isnan isinf relu sigmoid masked_fill".split():  # noqa
    KERNELS[_name] = getattr(torch, _name)
KERNELS["softplus"] = torch.nn.functional.softplus


@KERNELS.register("arange")
def _arange(like: Tensor, *, start: Any, end: Any, step: Any, length: int, dtype: str) -> Tensor:
    return torch.arange(start, end, step, dtype=DTYPES[dtype], device=like.device)
