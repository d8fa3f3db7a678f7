"""Matrix products."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import MEMORY_LIMIT, Tensor
from tensorcompat_torch.kernels.tables import FLOATS, KERNELS, shortcut

KERNELS.update(matmul=torch.matmul, linear=torch.nn.functional.linear)


@KERNELS.register("einsum")
def _einsum(*operands: Tensor, terms: tuple[str, ...], output: str) -> Any:
    # A sum inside torch.einsum widens int32, and the next product then refuses it.
    if operands[0].dtype == torch.int32:
        return _einsum(*[x.long() for x in operands], terms=terms, output=output).int()
    return torch.einsum(f"{','.join(terms)}->{output}", *operands)


def _are_plain_factors(x: Tensor, other: Any) -> bool:
    """Whether they are alike, and their product surely fits in memory."""
    if torch.compiler.is_compiling() or not isinstance(other, torch.Tensor):
        return False
    return bool(
        other.dtype is x.dtype
        and other.device == x.device
        and x.nbytes * other.numel() < MEMORY_LIMIT * x.shape[-1] ** 2
    )


@shortcut("matmul", FLOATS)
def _matmul_shortcut(x: Tensor, other: Tensor) -> Any:
    return x.matmul(other) if _are_plain_factors(x, other) else NotImplemented


@shortcut("linear", FLOATS)
def _linear_shortcut(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if not _are_plain_factors(x, weight) or weight.ndim != 2:
        return NotImplemented
    if bias is None or (
        bias.ndim == 1
        and bias.dtype is x.dtype
        and bias.device == x.device
        and bias.shape[0] == weight.shape[0]
    ):
        return torch.nn.functional.linear(x, weight, bias)
    return NotImplemented
