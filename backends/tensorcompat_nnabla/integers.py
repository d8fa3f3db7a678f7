"""Integer kernels. nnabla computes them in float32, so whatever it may have rounded is refused."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensorcompat.extend import Function, Kernel, Tensor
from tensorcompat_nnabla import functions as F, tensors
from tensorcompat_nnabla.guards import exact

# Each adds up entries of its first operand.
_SUMS = ("sum", "cumsum", "put", "put_at")


def run_exactly(
    kernel: Kernel, native: Function, operands: Sequence[Any], params: Mapping[str, Any], dtype: str
) -> Any:
    # Terms of both signs could be rounded on their way to a small total, so they are added apart.
    if kernel.name in _SUMS:
        gains, losses = (native(part, *operands[1:], **params) for part in _by_sign(operands[0]))
    elif kernel.name == "matmul":
        (a_up, a_down), (b_up, b_down) = map(_by_sign, operands)
        gains = F.add2(native(a_up, b_up), native(a_down, b_down))
        losses = F.add2(native(a_up, b_down), native(a_down, b_up))
    else:
        out = native(*operands, **params)
        can_grow = kernel.rounds or (
            kernel.name == "astype" and tensors.dtype_of(operands[0]) == "float32"
        )
        is_new = isinstance(out, tensors.TYPES) and kernel.reads_operands
        return exact(out, dtype) if can_grow and is_new else out
    return F.add2(exact(gains), F.mul_scalar(exact(losses), -1))


def _by_sign(x: Tensor) -> tuple[Tensor, Tensor]:
    return F.maximum_scalar(x, 0), F.maximum_scalar(F.mul_scalar(x, -1), 0)
