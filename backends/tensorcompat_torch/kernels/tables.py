"""The tables that the kernel files fill."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch

from tensorcompat.extend import MEMORY_LIMIT, Function, Table, Tensor, dtypes
from tensorcompat_torch.recording import is_exporting

F = TypeVar("F", bound=Function)

DTYPES: dict[str, torch.dtype] = {
    name: getattr(torch, name) for name in (*dtypes.DTYPES, *dtypes.HALVES)
}
FLOATS = (*dtypes.FLOATS, *dtypes.HALVES)

# For shortcuts to compare with `is`, which is quick and tells 1 from True and 1.0.
ZERO, ONE = 0, 1
_SEQUENCES = (tuple, list, torch.Size)

KERNELS = Table()
# An op whose first argument is no tensor has one shortcut for all dtypes.
SHORTCUTS: dict[str, Function | dict[Any, Function]] = {}


def shortcut(op: str, accepted: Iterable[str] = DTYPES) -> Callable[[F], F]:
    """Registers a function to try before the checks of `op`, on inputs of the accepted dtypes.

    It has the parameters and defaults of the op. It must raise or return NotImplemented where the
    checks would refuse. For a valid call that it cannot serve it must return
    NotImplemented, since torch.compile cannot recover from an error.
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


def may_branch_on(x: Tensor) -> bool:
    """Whether the values are at hand, and no trace would keep the branch that they select."""
    return has_values(x) and not torch.jit.is_tracing()


def raising_if(fault: Tensor, complaint: str) -> Tensor:
    """An int64 zero that cannot be computed if any of `fault` is true, though nobody reads it."""
    found = fault.any()
    if torch.compiler.is_compiling() and not is_exporting():
        torch._assert_async(~found, complaint)
        return found.long()
    # Traces drop an assertion, and vmap has none, but all of them check an index.
    position = found.long().reshape(1)
    return position.index_select(0, position).reshape(())


def is_like(x: Tensor, other: Any) -> bool:
    """Whether `other` is a tensor with the dtype and device of `x`."""
    return isinstance(other, torch.Tensor) and other.dtype is x.dtype and other.device == x.device


def is_small_number(value: Any) -> bool:
    """Whether each float dtype has the range for it."""
    return type(value) in (int, float) and bool(-(2**15) <= value <= 2**15)


def are_ints(values: Any) -> bool:
    """torch would also take bools and tensors."""
    if type(values) not in _SEQUENCES:
        return False
    for value in values:  # noqa: SIM110  A generator would take twice as long.
        if type(value) is not int:
            return False
    return True
