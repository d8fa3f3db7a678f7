"""Sums over axes that do not lie together in memory.

Quirk: torch adds in pairs along one stretch of memory, and keeps a running sum over the stretches.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from tensorcompat.extend import Function, Shape, Tensor
from tensorcompat_torch.kernels.running_sums import COTANGENT_SUMS, exceeds, needs_gradient


def is_scattered(x: Tensor, dims: Sequence[int]) -> bool:
    """Whether the sum over `dims`, which are in order, may cover too many stretches."""
    if len(dims) < 2 or not x.is_floating_point():
        return False
    # A compiler chooses layouts itself.
    in_order = torch.compiler.is_compiling() or x.is_contiguous()
    outer = _before_last_run(dims) if in_order else dims
    return COTANGENT_SUMS.is_passed(x, math.prod([x.shape[dim] for dim in outer]))


def _before_last_run(dims: Sequence[int]) -> list[int]:
    return [dim for at, dim in enumerate(dims) if dims[-1] - dim != len(dims) - 1 - at]


def axis_by_axis(reduction: Function, x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in reversed(dims):
        x = reduction(x, dim, keepdim=True)
    return x


def partly_expanded(x: Tensor, shape: Shape) -> Tensor:
    """`x`, such that the gradient of broadcasting it against `shape` has no scattered sum."""
    if not needs_gradient(x):
        return x
    own = [*[1] * (len(shape) - x.ndim), *x.shape]
    grown = [dim for dim, size in enumerate(own) if not exceeds(size, 1)]
    outer = _before_last_run(grown)
    terms = math.prod([shape[dim] for dim in outer])
    if COTANGENT_SUMS.is_passed(x, terms, in_gradient=True):
        for dim in outer:
            own[dim] = shape[dim]
            x = x.expand(own)
    return x


def broadcasting(native: Function) -> Function:
    def kernel(a: Tensor, b: Tensor) -> Tensor:
        if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor) and needs_gradient(a, b):
            a, b = partly_expanded(a, _sizes(b, a)), partly_expanded(b, _sizes(a, b))
        return native(a, b)

    return kernel


def _sizes(x: Tensor, other: Tensor) -> Shape:
    """Its shape, with as many axes as the result has."""
    return (*[1] * (other.ndim - x.ndim), *x.shape)
