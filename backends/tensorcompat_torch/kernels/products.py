"""Matrix products."""

from __future__ import annotations

import math
from typing import Any

import torch

from tensorcompat.extend import MEMORY_LIMIT, Tensor
from tensorcompat_torch.kernels.running_sums import exceeds
from tensorcompat_torch.kernels.tables import FLOATS, KERNELS, shortcut
from tensorcompat_torch.kernels.thin_products import (
    has_long_gradient,
    is_long,
    matmul,
    product_drifts,
)

KERNELS.update(matmul=matmul)


@KERNELS.register("linear")
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if product_drifts(x, weight):
        return NotImplemented
    return torch.nn.functional.linear(x, weight, bias)


@KERNELS.register("einsum")
def _einsum(*operands: Tensor, terms: tuple[str, ...], output: str) -> Any:
    # A sum inside torch.einsum widens int32, and the next product then refuses it.
    if operands[0].dtype == torch.int32:
        return _einsum(*[x.long() for x in operands], terms=terms, output=output).int()
    if _has_long_sum(operands, terms, output):
        return NotImplemented
    return torch.einsum(f"{','.join(terms)}->{output}", *operands)


def _has_long_sum(operands: tuple[Tensor, ...], terms: tuple[str, ...], output: str) -> bool:
    sizes = {
        label: size
        for x, term in zip(operands, terms, strict=True)
        for label, size in zip(term, x.shape, strict=True)
        if exceeds(size, 1)
    }

    def terms_of(kept: str) -> int:
        return math.prod([size for label, size in sizes.items() if label not in kept])

    return is_long(operands[0], terms_of(output)) or any(
        x.requires_grad and has_long_gradient(x, terms_of(term))
        for x, term in zip(operands, terms, strict=True)
    )


def _are_plain_factors(x: Tensor, other: Any) -> bool:
    """Whether they are alike, and their product surely fits in memory and keeps its digits."""
    if torch.compiler.is_compiling() or not isinstance(other, torch.Tensor):
        return False
    return bool(
        other.dtype is x.dtype
        and other.device == x.device
        and x.nbytes * other.numel() < MEMORY_LIMIT * x.shape[-1] ** 2
        and not product_drifts(x, other)
    )


@shortcut("matmul", FLOATS)
def _matmul_shortcut(x: Tensor, other: Tensor) -> Any:
    return x.matmul(other) if _are_plain_factors(x, other) else NotImplemented


@shortcut("linear", FLOATS)
def _linear_shortcut(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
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
