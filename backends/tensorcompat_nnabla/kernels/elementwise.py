"""Elementwise kernels."""

from __future__ import annotations

from typing import Any

import nnabla as nn
import nnabla.functions as F
import numpy as np

from tensorcompat.extend import Function, Tensor
from tensorcompat_nnabla.kernels.movement import broadcast, with_rank
from tensorcompat_nnabla.kernels.tables import KERNELS


def binary(
    function: Function, with_number: Function | None = None, number_first: Function | None = None
) -> Function:
    """A kernel from nnabla's function of two Variables, and any that take a number."""

    def kernel(a: Any, b: Any) -> Tensor:
        if not isinstance(b, nn.Variable):
            return with_number(a, b) if with_number else function(a, F.constant(b, a.shape))
        if not isinstance(a, nn.Variable):
            return number_first(b, a) if number_first else function(F.constant(a, b.shape), b)
        rank = max(a.ndim, b.ndim)
        return function(with_rank(a, rank), with_rank(b, rank))

    return kernel


KERNELS.update(
    add=binary(F.add2, F.add_scalar, F.add_scalar),
    sub=binary(F.sub2, lambda x, number: F.add_scalar(x, -number), F.r_sub_scalar),
    mul=binary(F.mul2, F.mul_scalar, F.mul_scalar),
    div=binary(F.div2),
    eq=binary(F.equal),
    ne=binary(F.not_equal),
    lt=binary(F.less),
    le=binary(F.less_equal),
    sin=F.sin,
    cos=F.cos,
    exp=F.exp,
    log=F.log,
    sqrt=lambda x: F.pow_scalar(x, 0.5),
    stop_gradient=F.identity,
    full=lambda like, shape, value, dtype: F.constant(value, shape),
)


@KERNELS.register("select")
def _select(a: Tensor, b: Tensor, condition: Tensor) -> Tensor:
    shape = np.broadcast_shapes(a.shape, b.shape, condition.shape)
    return F.where(*(broadcast(x, shape) for x in (condition, a, b)))


@KERNELS.register("astype")
def _astype(x: Tensor, *, dtype: str) -> Tensor:
    if dtype == "bool":
        return F.not_equal_scalar(x, 0)
    if dtype == "float32":
        return F.identity(x)
    return F.where(F.less_scalar(x, 0), F.ceil(x), F.floor(x))


KERNELS.update(
    floor=F.floor,
    erf=F.erf,
    tanh=F.tanh,
    sigmoid=F.sigmoid,
    atan2=binary(F.atan2),
    pow=binary(F.pow2, F.pow_scalar),
)


def _frozen(x: Tensor) -> Tensor:
    return F.identity(x).apply(need_grad=False)


@KERNELS.register("log1p")
def _log1p(x: Tensor) -> Tensor:
    # To the first order, the logarithm misses what the sum rounded away, over that sum.
    total = F.add_scalar(x, 1)
    missed = F.div2(F.sub2(x, F.add_scalar(total, -1)), total)
    return F.add2(F.log(total), F.reset_nan(_frozen(missed), 0))
