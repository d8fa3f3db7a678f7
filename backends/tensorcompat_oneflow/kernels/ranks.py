"""Folds the axes of high-rank operands, for the kernels that reduce or broadcast.

Quirk: from 8 axes up, a reduction gives a wrong result or ends the process, and so does the
gradient of a broadcast. From 9 up, the kernels that broadcast are missing.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import oneflow as flow

from tensorcompat.extend import Function, Shape, Tensor, ops

# These are imported first, since their kernels are wrapped here.
from tensorcompat_oneflow.kernels import elementwise, reductions  # noqa: F401
from tensorcompat_oneflow.kernels.tables import KERNELS
from tensorcompat_oneflow.layout import SAFE_RANK, packed

_REDUCING = ("sum", "mean", "amax", "any", "all")
_BROADCASTING = (
    *("add", "sub", "mul", "div", "pow", "fmod", "maximum", "minimum", "select"),
    *("eq", "ne", "lt", "le", "logical_and", "logical_or"),
)


def _reducing(native: Function) -> Function:
    def kernel(x: Tensor, *, dims: Shape) -> Any:
        if x.ndim <= SAFE_RANK:
            return native(x, dims=dims)
        kept = [dim for dim in range(x.ndim) if dim not in dims]
        count = math.prod(x.shape[dim] for dim in kept)
        out = native(packed(ops.reshape(ops.permute(x, [*kept, *dims]), (count, -1))), dims=(1,))
        shape = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
        return out if out is NotImplemented else ops.reshape(out, shape)

    return kernel


def _broadcasting(native: Function) -> Function:
    def kernel(*operands: Any) -> Any:
        for x in operands:
            if isinstance(x, flow.Tensor) and x.ndim > SAFE_RANK:
                return _on_flat_operands(native, operands)
        return native(*operands)

    return kernel


def _on_flat_operands(native: Function, operands: tuple[Any, ...]) -> Any:
    shape = np.broadcast_shapes(*(tuple(x.shape) for x in operands if isinstance(x, flow.Tensor)))
    flat = [
        packed(ops.flatten(ops.broadcast_to(x, shape))) if isinstance(x, flow.Tensor) else x
        for x in operands
    ]
    out = native(*flat)
    return out if out is NotImplemented else ops.reshape(out, shape)


KERNELS.update({name: _reducing(KERNELS[name]) for name in _REDUCING if name in KERNELS})
KERNELS.update({name: _broadcasting(KERNELS[name]) for name in _BROADCASTING if name in KERNELS})
