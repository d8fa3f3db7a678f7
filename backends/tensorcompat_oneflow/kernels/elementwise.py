"""Elementwise kernels."""

from __future__ import annotations

from typing import Any

import numpy as np
import oneflow as flow

from tensorcompat.extend import Function, Shape, Tensor, ops
from tensorcompat_oneflow.kernels.tables import BY_RULES, DTYPES, KERNELS


def as_tensors(a: Any, b: Any) -> tuple[Tensor, Tensor]:
    if not isinstance(a, flow.Tensor):
        return flow._C.constant((), a, dtype=b.dtype, device=b.device), b
    if not isinstance(b, flow.Tensor):
        return a, flow._C.constant((), b, dtype=a.dtype, device=a.device)
    return a, b


def binary(function: Function) -> Function:
    """For a native function that should get two tensors, and never a Python number."""
    return lambda a, b: function(*as_tensors(a, b))


KERNELS.update(
    add=binary(flow.add),
    sub=binary(flow.sub),
    mul=binary(flow.mul),
    div=binary(flow.div),
    eq=binary(flow.eq),
    ne=binary(flow.ne),
    lt=binary(flow.lt),
    le=binary(flow.le),
    sin=flow.sin,
    cos=flow.cos,
    exp=flow.exp,
    log=flow.log,
    sqrt=flow.sqrt,
    stop_gradient=flow.Tensor.detach,
    astype=lambda x, dtype: x.to(DTYPES[dtype]),
)


@KERNELS.register("select")
def _select(a: Tensor, b: Tensor, condition: Tensor) -> Tensor:
    shape = np.broadcast_shapes(tuple(a.shape), tuple(b.shape), tuple(condition.shape))
    return flow.where(*(ops.broadcast_to(x, shape) for x in (condition, a, b)))


@KERNELS.register("full")
def _full(like: Tensor, *, shape: Shape, value: float, dtype: str) -> Tensor:
    return flow._C.constant(shape, value, dtype=DTYPES[dtype], device=like.device)


KERNELS.update(
    floor=flow.floor,
    expm1=flow.expm1,
    log1p=flow.log1p,
    erf=flow.erf,
    tanh=flow.tanh,
    sigmoid=flow.sigmoid,
    pow=binary(flow.pow),
    atan2=flow.atan2,
)
BY_RULES.update(("pow", "atan2"))
