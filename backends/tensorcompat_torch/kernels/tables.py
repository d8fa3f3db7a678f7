"""The tables that the kernel files fill."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch

from tensorcompat.extend import MEMORY_LIMIT, Function, Table, Tensor, dtypes

F = TypeVar("F", bound=Function)

DTYPES: dict[str, torch.dtype] = {
    name: getattr(torch, name) for name in (*dtypes.DTYPES, *dtypes.HALVES)
}
FLOATS = (*dtypes.FLOATS, *dtypes.HALVES)

# For shortcuts to compare with `is`, which is quick and tells 1 from True and 1.0.
ZERO, ONE = 0, 1

KERNELS = Table()
SHORTCUTS: dict[str, dict[Any, Function]] = {}


def shortcut(op: str, accepted: Iterable[str] = DTYPES) -> Callable[[F], F]:
    """Registers a function to try before the checks of `op`, on inputs of the accepted dtypes.

    It gets every argument, by position unless it is keyword-only. It must raise or return
    NotImplemented where the checks would refuse. For a valid call that it cannot serve it must
    return NotImplemented, since torch.compile cannot recover from an error.
    """

    def add(function: F) -> F:
        SHORTCUTS[op] = {DTYPES[name]: function for name in accepted}
        return function

    return add


def has_room(x: Tensor, times: int = 1) -> bool:
    """Whether `x` is not empty, and so many copies fit in memory. Traced sizes are not asked."""
    return not torch.compiler.is_compiling() and bool(0 < x.nbytes * times <= MEMORY_LIMIT)


def has_values(x: Tensor) -> bool:
    """Whether a check may read the values of `x`."""
    return not (
        torch.compiler.is_compiling()
        or x.is_meta
        or isinstance(x, torch._subclasses.FakeTensor)
        or torch._C._are_functorch_transforms_active()
        or (x.is_cuda and torch.cuda.is_current_stream_capturing())
    )
