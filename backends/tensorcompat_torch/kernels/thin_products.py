"""Products with a long axis and a short one, for which the CPU's BLAS keeps one running sum."""

from __future__ import annotations

import math
from typing import Any

import torch

from tensorcompat.extend import Tensor
from tensorcompat_torch.kernels.running_sums import (
    THIN_PRODUCT,
    exceeds,
    in_float64,
    needs_gradient,
)

# From this width on, BLAS works in blocks of its own.
_WIDE = 16
_BLOCK = 512


def product_drifts(a: Tensor, b: Tensor) -> bool:
    """Whether such a sum goes into `a @ b` or a gradient of it. A matrix `b` may be transposed."""
    if torch.compiler.is_compiling():
        return _traced_product_drifts(a, b)
    rows, columns = a.numel(), b.numel()
    if not (rows and columns and is_long(a, max(rows, columns))):
        return False
    inner, rank = a.shape[-1], min(a.ndim, b.ndim)
    if rank > 1 and min(*a.shape[-2:], *b.shape[-2:]) >= _WIDE:
        return False
    # torch folds a batch that meets a single matrix.
    rows, columns = (a.shape[-2], b.shape[-1]) if rank > 2 else (rows // inner, columns // inner)
    return is_long(a, inner) or has_long_gradient(b, rows) or has_long_gradient(a, columns)


def _traced_product_drifts(a: Tensor, b: Tensor) -> bool:
    """An exported program's free size may be long, but it does not count as thin."""
    if a.dtype != torch.float32 or b.dtype != a.dtype or not (a.ndim and b.ndim):
        return False
    sides = (*a.shape[-2:], *b.shape[-2:])
    if is_long(a, a.shape[-1]):
        drifts = True
    else:
        drifts = has_long_gradient(b, math.prod(a.shape[:-1])) or any(
            has_long_gradient(a, side) for side in b.shape[-2:]
        )
    is_vector = min(a.ndim, b.ndim) == 1
    return drifts and (is_vector or not all(exceeds(side, _WIDE - 1) for side in sides))


def is_long(x: Tensor, terms: int, *, in_gradient: bool = False) -> bool:
    """Partial sums in a half dtype would lose more than they gain."""
    return (
        THIN_PRODUCT.is_passed(x, terms, in_gradient=in_gradient)
        and x.is_floating_point()
        and not torch.is_autocast_enabled("cpu")
    )


def has_long_gradient(x: Tensor, terms: int) -> bool:
    return needs_gradient(x) and is_long(x, terms, in_gradient=True)


def matmul(a: Tensor, b: Tensor) -> Any:
    """`a @ b`, for two or more axes each."""
    if not product_drifts(a, b):
        return torch.matmul(a, b)
    if torch.compiler.is_compiling():  # Blocks would tie the graph to its sizes.
        return in_float64(torch.matmul, a, b)
    if a.ndim > b.ndim == 2:
        return matmul(a.flatten(0, -2), b).unflatten(0, a.shape[:-1])
    if is_long(a, a.shape[-1]):
        (left, left_rest), (right, right_rest) = _blocks(a, -1), _blocks(b, -2)
        return matmul(left, right).sum(-3) + matmul(left_rest, right_rest)
    if has_long_gradient(b, a.shape[-2]):
        blocks, rest = _blocks(a, -2)
        # The gradient of `expand` adds the blocks' shares pairwise.
        copies = b.unsqueeze(-3).expand(*b.shape[:-2], blocks.shape[-3], -1, -1)
        return torch.cat([matmul(blocks, copies).flatten(-3, -2), matmul(rest, b)], -2)
    return matmul(b.mT, a.mT).mT.contiguous()


def _blocks(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The whole blocks along `dim`, as a last batch axis, and the rest."""
    count, left_over = divmod(x.shape[dim], _BLOCK)
    whole, rest = x.split([count * _BLOCK, left_over], dim)
    return whole.unflatten(dim, (count, _BLOCK)).movedim(dim - 1, -3), rest
