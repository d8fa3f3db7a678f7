"""Folds the axes of high-rank operands, for the kernels that reduce or broadcast.

Quirk: from 8 axes up, a reduction gives a wrong result or ends the process, and so does the
gradient of a broadcast. From 9 up, the kernels that broadcast are missing.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import oneflow as flow

from tensorcompat.extend import Function, Kernel, Shape, Tensor, ops
from tensorcompat_oneflow.kernels import KERNELS
from tensorcompat_oneflow.layout import packed


def at_high_rank(kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]) -> Tensor:
    """Computes a primitive. Those that move values fold their operands themselves."""
    native = KERNELS[kernel.name]
    if kernel.name in ("sum", "amax"):
        return _on_rows(native, *operands, **params)
    if kernel.shape is None and len(operands) > 1 and not params:
        return _on_flat_operands(native, operands)
    return native(*operands, **params)


def _on_rows(native: Function, x: Tensor, *, dims: Shape) -> Tensor:
    kept = [dim for dim in range(x.ndim) if dim not in dims]
    count = math.prod(x.shape[dim] for dim in kept)
    out = native(packed(ops.reshape(ops.permute(x, [*kept, *dims]), (count, -1))), dims=(1,))
    return ops.reshape(out, [1 if dim in dims else size for dim, size in enumerate(x.shape)])


def _on_flat_operands(native: Function, operands: Sequence[Any]) -> Tensor:
    shape = np.broadcast_shapes(*(tuple(x.shape) for x in operands if isinstance(x, flow.Tensor)))
    flat = [
        packed(ops.flatten(ops.broadcast_to(x, shape))) if isinstance(x, flow.Tensor) else x
        for x in operands
    ]
    return ops.reshape(native(*flat), shape)
