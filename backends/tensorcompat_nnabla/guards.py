"""Checks of values that are part of a graph, and so hold whenever it is fed.

They are made of nnabla's own functions, which an .nnp file can hold.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from tensorcompat.extend import ArgumentError, Tensor, dtypes, require_within
from tensorcompat_nnabla import functions as F, settings, tensors

_GUARD = "tensorcompat_guard"
# In place of a complaint, for the guard of an integer that float32 may have rounded.
_INEXACT = "2**24"


def guarded(x: Tensor, low: int, high: int, complaint: str) -> Tensor:
    """`x` in a graph whose forward pass raises unless `low <= x < high`."""
    holds = F.add2(F.greater_equal_scalar(x, low), F.less_scalar(x, high))
    outside = F.less_scalar(holds, 2).apply(need_grad=False)
    if complaint == _INEXACT:
        # In a native pass, the number in nnabla's message is all that tells the user why.
        outside = F.mul_scalar(outside, tensors.EXACT_LIMIT)
    places = F.reshape(outside, (1, *(x.shape or (1,))), inplace=False)
    zeros = F.checked_gather_nd(F.constant(0, (1,)), places)
    out = F.add2(x, zeros if x.ndim else F.reshape(zeros, (), inplace=False))
    # Unlike `info`, a name is still there when the Variable is reached through the graph.
    out.name = f"{_GUARD}:{low}:{high}:{complaint}"
    return out.apply(need_grad=False)


def is_guard(x: Tensor) -> bool:
    return bool(x.name.startswith(_GUARD))


def is_checked_index(x: Tensor) -> bool:
    return is_guard(x) and not x.name.endswith(_INEXACT)


def exact(x: Tensor, dtype: str = "int64") -> Tensor:
    """The integers `x`, which are refused if they reach 2**24, now or in a later pass."""
    if settings.is_eager():
        tensors.require_exact_values(x.data, dtype)
    if settings.keeps_graph():
        x = guarded(x, 1 - tensors.EXACT_LIMIT, tensors.EXACT_LIMIT, _INEXACT)
    tensors.finish(x, dtype)
    return x


def exact_if_fed(x: Tensor) -> Tensor:
    """An operand. Whatever a graph's input holds now, it can be given larger integers later."""
    dtype = tensors.dtype_of(x)
    if dtype in dtypes.INTEGERS and x.size and settings.keeps_graph() and tensors.can_be_fed(x):
        return exact(x, dtype)
    return x


def carrying(x: Tensor, operands: Iterable[Tensor]) -> Tensor:
    """`x`, still subject to the guards that keep any of `operands` empty."""
    guards = tuple({guard: None for operand in operands for guard in tensors.guards_of(operand)})
    if not guards:
        return x
    dtype = tensors.dtype_of(x)
    if not x.size:
        return tensors.empty(x.shape, dtype, (*tensors.guards_of(x), *guards))
    for guard in guards:
        # Adding -0.0 changes no value.
        zero = F.reshape(F.mul_scalar(guard, -1), (1,) * x.ndim, inplace=False)
        x = F.add2(x, zero)
    tensors.finish(x, dtype)
    return x


def explain_failure(variables: Iterable[Tensor]) -> None:
    """Raises for the first guard that does not hold, among `variables` in the order of a pass."""
    for guard in filter(is_guard, variables):
        _, low, high, complaint = guard.name.split(":", 3)
        if guard.parent is None or not tensors.has_values(watched := guard.parent.inputs[0].data):
            continue
        values = watched.get_data("r")
        lowest, highest = float(values.min()), float(values.max())
        if complaint == _INEXACT and not math.isnan(lowest):
            tensors.require_exact_values(watched, "int64")
        if not math.isfinite(lowest + highest):
            raise ArgumentError("an integer was made from a value that is not finite")
        if lowest < int(low) or highest >= int(high):
            if complaint:
                raise ArgumentError(complaint)
            require_within(math.floor(lowest), math.floor(highest), int(high), int(low) < 0, "")
