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
