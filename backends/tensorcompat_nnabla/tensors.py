"""What nnabla does not keep track of: a tensor's dtype, and whether its values are current."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import nnabla as nn
import numpy as np

from tensorcompat.extend import Array, Shape, Tensor, UnsupportedError, dtypes
from tensorcompat_nnabla import settings

TYPES = (nn.Variable, nn.NdArray)

# From here up, float32 skips integers.
EXACT_LIMIT = 2**24
# nnabla walks and frees its graphs by recursion, and overflows a stack of 8 MB not far above this.
DEPTH_LIMIT = 20_000

# The tag of a function that leaves its result as it is. See `feeding`.
FEEDABLE = "tensorcompat_feedable"


class Tag(NamedTuple):
    """Kept in `Variable.info`, the only slot that can be written."""

    dtype: str
    computed_eagerly: bool
    # False for the result of a kernel, and for a table that only kernels see.
    is_input: bool = False
    # For an empty tensor, which no function may read: the guards that fail if it should not be.
    guards: tuple[Tensor, ...] = ()
    # True for what `tc.nn.parameters` gives, which an optimiser is about to overwrite.
    is_weight: bool = False
    # For a parameter: what `tc.nn.parameters` gives for it.
    detached: Tensor = None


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


def as_variable(data: Tensor, dtype: str | None = None, *, is_input: bool = True) -> Tensor:
    """A Variable that shares the memory of an NdArray."""
    x = nn.Variable(data.shape)
    x.data = data
    # Under auto_forward, nnabla clears a Variable's memory once Python lets go of it.
    x.persistent = True
    if dtype is None:
        dtype = dtype_of(data)
        require_exact_values(data, dtype)
    x.info = _tag(dtype, True, is_input)
    return x


def holding(array: Array, dtype: str, like: Tensor, *, is_input: bool = True) -> Tensor:
    # Integers are stored as such, so an index table is exact until arithmetic touches it.
    data = nn.NdArray.from_numpy_array(np.asarray(array, dtype=dtype, order="C"))
    if isinstance(like, nn.NdArray):
        return data
    return as_variable(data, dtype, is_input=is_input)


def empty(shape: Shape, dtype: str, guards: tuple[Tensor, ...] = ()) -> Tensor:
    return as_variable(nn.NdArray(shape), dtype).apply(info=Tag(dtype, True, guards=guards))


def guards_of(x: Tensor) -> tuple[Tensor, ...]:
    return x.info.guards if isinstance(x, nn.Variable) and type(x.info) is Tag else ()


def is_weight(x: Tensor) -> bool:
    return isinstance(x, nn.Variable) and type(x.info) is Tag and x.info.is_weight


def can_be_fed(x: Tensor) -> bool:
    return x.info.is_input if type(x.info) is Tag else is_no_step(x.parent)


def is_no_step(parent: Any) -> bool:
    """Whether a Variable with this parent keeps the values that it was given."""
    return parent is None or FEEDABLE in parent.info.tags


def as_array(x: Tensor) -> Tensor:
    """The NdArray of a computed Variable. It holds its dtype by being stored in it."""
    if not isinstance(x, nn.Variable):
        return x
    x.persistent = True
    if (dtype := dtype_of(x)) != dtype_of(x.data):
        x.data.cast(np.dtype(dtype).type)
    return x.data


def finish(out: Tensor, dtype: str) -> None:
    """Tags the result of a kernel, and refuses one that nnabla cannot hold."""
    out.info = _tag(dtype, settings.is_eager())
    if out.rank > DEPTH_LIMIT:
        raise UnsupportedError(
            f"nnabla ends the process on a graph much deeper than {DEPTH_LIMIT:,} functions; "
            "cut it with tc.asarray, or compute on NdArray"
        )


def has_values(data: Tensor) -> bool:
    return bool(data.size == 0 or (data.modification_count > 0 and not data.clear_called))


def read(x: Tensor) -> Array:
    dtype = dtype_of(x)
    if x.size == 0:
        return np.zeros(x.shape, dtype)
    data = x.data if isinstance(x, nn.Variable) else x
    require_exact_values(data, dtype)
    return np.array(data.get_data("r"), dtype=dtype, order="C")


def require_exact_values(data: Tensor, dtype: str) -> None:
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
