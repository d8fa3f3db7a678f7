"""What nnabla does not keep track of: a tensor's dtype, and whether its values are current."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import nnabla as nn
import nnabla.functions as F
import numpy as np

from tensorcompat.extend import (
    ArgumentError,
    Array,
    Tensor,
    UnsupportedError,
    dtypes,
    require_within,
)

TYPES = (nn.Variable, nn.NdArray)

# From here up, float32 skips integers.
EXACT_LIMIT = 2**24
# nnabla walks and frees its graphs by recursion, and overflows a stack of 8 MB not far above this.
DEPTH_LIMIT = 20_000

_GUARD = "tensorcompat_guard"


class Tag(NamedTuple):
    """Kept in `Variable.info`, the only slot that can be written."""

    dtype: str
    computed_eagerly: bool


# Making a Tag takes ten times as long as finding it.
_tag = functools.cache(Tag)


def dtype_of(x: Tensor) -> str:
    if isinstance(x, nn.Variable):
        if type(tag := x.info) is Tag:
            return tag.dtype
        if x.parent is not None:
            return "float32"
        x = x.data
    try:
        return _dtype_name(x.dtype) if x.modification_count else "float32"
    except RuntimeError:  # It has no values yet.
        return "float32"


@functools.cache
def _dtype_name(stored: Any) -> str:
    dtype = np.dtype(stored)
    return "float32" if dtype.kind == "f" else str(dtype.name)


def as_variable(data: Tensor, dtype: str | None = None) -> Tensor:
    """A Variable that shares the memory of an NdArray."""
    x = nn.Variable(data.shape)
    x.data = data
    # Under auto_forward, nnabla clears a Variable's memory once Python lets go of it.
    x.persistent = True
    if dtype is None:
        dtype = dtype_of(data)
        _require_exact_values(data, dtype)
    x.info = _tag(dtype, True)
    return x


def as_array(x: Tensor) -> Tensor:
    """The NdArray of a computed Variable. It holds its dtype by being stored in it."""
    if not isinstance(x, nn.Variable):
        return x
    x.persistent = True
    if (dtype := dtype_of(x)) != dtype_of(x.data):
        x.data.cast(np.dtype(dtype).type)
    return x.data


def prepare(x: Tensor) -> None:
    """Makes an operand fit to be read. A static Variable reads as zeros until it is evaluated."""
    if type(x.info) is not Tag and x.parent is None:
        _require_exact_values(x.data, dtype_of(x))
    if nn.get_auto_forward() and not has_values(x.data):
        evaluate([x])


_integers: ContextVar[list[Tensor] | None] = ContextVar("integers", default=None)


@contextmanager
def collecting_integers() -> Iterator[list[Tensor]]:
    """The integer results in a static graph, for a caller that checks them after each pass."""
    collected: list[Tensor] = []
    token = _integers.set(collected)
    try:
        yield collected
    finally:
        _integers.reset(token)


def finish(out: Tensor, dtype: str) -> None:
    """Tags the result of a kernel, and refuses one that nnabla cannot hold."""
    eager = nn.get_auto_forward()
    out.info = _tag(dtype, eager)
    if eager and dtype != "float32":
        _require_exact_values(out.data, dtype)
    elif dtype in dtypes.INTEGERS and (collected := _integers.get()) is not None:
        collected.append(out)
    if out.rank > DEPTH_LIMIT:
        raise UnsupportedError(
            f"nnabla ends the process on a graph much deeper than {DEPTH_LIMIT:,} functions; "
            "cut it with tc.asarray, or compute on NdArray"
        )


def has_values(data: Tensor) -> bool:
    return bool(data.size == 0 or (data.modification_count > 0 and not data.clear_called))


def _is_current(x: Tensor) -> bool:
    """Whether reading `x` needs no forward pass, which would redraw its random numbers."""
    if not isinstance(x, nn.Variable) or x.parent is None:
        return True
    if type(x.info) is Tag and x.info.computed_eagerly:
        return True
    return type(x.info) is not Tag and nn.get_auto_forward() and has_values(x.data)


def _ancestry(outputs: Sequence[Tensor]) -> Iterator[Tensor]:
    seen, pending = set(outputs), list(outputs)
    while pending:
        yield (x := pending.pop())
        if (function := x.parent) is not None:
            fresh = set(function.inputs) - seen
            seen |= fresh
            pending += fresh


def _graph_inputs(outputs: Sequence[Tensor]) -> Iterator[Tensor]:
    return (x for x in _ancestry(outputs) if x.parent is None)


def evaluate(xs: Sequence[Tensor]) -> None:
    """Brings all `xs` up to date in one forward pass."""
    stale = list({x: None for x in xs if not _is_current(x)})
    current = [x for x in xs if _is_current(x)]
    for x in (*current, *_graph_inputs(stale)):
        if not has_values(x.data if isinstance(x, nn.Variable) else x):
            raise ArgumentError(
                f"a tensor of shape {x.shape} has no values: it was never given any, "
                "or nnabla has cleared them"
            )
    if stale:
        try:
            nn.forward_all(stale)
        except RuntimeError:
            _explain_failed_guard(stale)
            raise


def guarded(x: Tensor, low: int, high: int, complaint: str) -> Tensor:
    """`x` in a graph whose forward pass raises unless `low <= x < high`, whenever it was fed."""
    inside = F.logical_and(F.greater_equal_scalar(x, low), F.less_scalar(x, high))
    outside = F.reshape(F.logical_not(inside), (1, x.size), inplace=False)
    # gather_nd checks its bounds, and position 1 is beyond them.
    out = F.add2(x, F.reshape(F.gather_nd(F.constant(0, (1,)), outside), x.shape, inplace=False))
    # Unlike `info`, a name is still there when the Variable is reached through the graph.
    out.name = f"{_GUARD}:{low}:{high}:{complaint}"
    return out.apply(need_grad=False)


def is_guard(x: Tensor) -> bool:
    return bool(x.name.startswith(_GUARD))


def _explain_failed_guard(outputs: Sequence[Tensor]) -> None:
    guards = [x for x in _ancestry(outputs) if is_guard(x)]
    for guard in sorted(guards, key=lambda x: int(x.rank)):
        _, low, high, complaint = guard.name.split(":", 3)
        watched = guard.parent.inputs[0].data
        if not has_values(watched):
            continue
        values = watched.get_data("r")
        if not np.isfinite(values).all():
            raise ArgumentError("each index must be an integer; got one that is not finite")
        lowest, highest = math.floor(values.min()), math.floor(values.max())
        if lowest < int(low) or highest >= int(high):
            if complaint:
                raise ArgumentError(complaint)
            require_within(lowest, highest, int(high), int(low) < 0, "")


def read(x: Tensor) -> Array:
    dtype = dtype_of(x)
    if x.size == 0:
        return np.zeros(x.shape, dtype)
    data = x.data if isinstance(x, nn.Variable) else x
    _require_exact_values(data, dtype)
    return np.array(data.get_data("r"), dtype=dtype, order="C")


def _require_exact_values(data: Tensor, dtype: str) -> None:
    if dtype in dtypes.INTEGERS and data.size:
        _require_below_limit(data.get_data("r"))


def require_exact(array: Array) -> None:
    if array.dtype.kind == "i" and array.size:
        _require_below_limit(array)


def _require_below_limit(values: Array) -> None:
    low, high = values.min(), values.max()
    if not -EXACT_LIMIT < low <= high < EXACT_LIMIT:
        raise UnsupportedError(
            "nnabla computes integers in float32, which is exact only below 2**24; "
            f"got {float(high if high >= EXACT_LIMIT else low):.0f}"
        )
